"""The container's features beside those of each toolkit's own code.

Run as a script, it writes the few values that the C++ tests compare with.
"""

from pathlib import Path

import kaldi_native_fbank
import numpy as np
import onnx
import pytest
import scipy.fft
import soundfile
from transformers import WhisperFeatureExtractor, audio_utils

from harness import OMFORGE, execute


def chirp_in_noise(samples, rate=16000):
    """Swells from near silence, so that floors and the dynamic range matter."""
    time = np.arange(samples) / rate
    sound = np.sin(2 * np.pi * (200 + 0.2 * rate * time / time[-1]) * time)
    sound += 0.05 * np.random.default_rng(0).normal(size=samples) + 0.1
    return (0.5 * sound * np.logspace(-3, 0, samples)).astype(np.float32)


def whisper(sound, bands=80, **padding):
    extractor = WhisperFeatureExtractor(feature_size=bands)
    return extractor(sound, sampling_rate=16000, return_tensors="np", **padding)["input_features"][0]


def kaldi(sound, options, computer, rate=16000):
    options.frame_opts.dither, options.frame_opts.samp_freq, options.use_energy = 0, rate, False
    stream = computer(options)
    stream.accept_waveform(rate, (sound * 32768).tolist())
    stream.input_finished()
    return np.stack([stream.get_frame(frame) for frame in range(stream.num_frames_ready)])


def kaldi_fbank(sound, rate=16000, bands=80, window="povey", high=0):
    options = kaldi_native_fbank.FbankOptions()
    options.mel_opts.num_bins, options.mel_opts.high_freq, options.frame_opts.window_type = bands, high, window
    return kaldi(sound, options, kaldi_native_fbank.OnlineFbank, rate)


def kaldi_mfcc(sound):
    options = kaldi_native_fbank.MfccOptions()
    options.mel_opts.num_bins = 23
    return kaldi(sound, options, kaldi_native_fbank.OnlineMfcc)


def log_mel(sound, bands, fft=400):
    filters = audio_utils.mel_filter_bank(fft // 2 + 1, bands, 0, 8000, 16000)
    window = audio_utils.window_function(400, "hann", frame_length=fft)
    return np.log(audio_utils.spectrogram(sound, window, fft, 160, power=2, mel_filters=filters, mel_floor=0) + 1e-6)


def ours(folder, sound, shape, features, rate=16000):
    dims = ",".join(map(str, shape))
    text = f'<ir_version: 8, opset_import: ["": 17]> echo (float[{dims}] x) => (float[{dims}] y) {{ y = Identity(x) }}'
    onnx.save(onnx.parser.parse_model(text), folder / "echo.onnx")
    soundfile.write(folder / "sound.wav", sound, rate, "FLOAT")
    execute(OMFORGE, "convert", folder / "echo.onnx", "--sample-rate", rate, "--features", features)
    execute(OMFORGE, "run", folder / "echo.omf", "--data", folder / "sound.wav", "--output-dir", folder / "out")
    return np.load(folder / "out/sound.npz")["y"]


CASES = [
    ("whisper", 16000, whisper),
    ("whisper", 16000, lambda sound: whisper(sound, 128)),
    ("kaldi-fbank", 16000, kaldi_fbank),
    ("kaldi-fbank", 8000, lambda sound: kaldi_fbank(sound, 8000, 40)),
    ("kaldi-fbank:window=hamming,high=-400", 16000, lambda sound: kaldi_fbank(sound, window="hamming", high=-400)),
    ("kaldi-mfcc", 16000, kaldi_mfcc),
    ("log-mel:fft=512", 16000, lambda sound: log_mel(sound, 64, 512)),
    ("mfcc", 16000, lambda sound: scipy.fft.dct(log_mel(sound, 40), axis=0, norm="ortho")[:13]),
]


@pytest.mark.parametrize(("features", "rate", "toolkit"), CASES, ids=[case[0] for case in CASES])
def test_features_are_the_toolkits(tmp_path, features, rate, toolkit):
    sound = chirp_in_noise(3 * rate, rate)
    wanted = toolkit(sound)
    error = np.abs(ours(tmp_path, sound, wanted.shape, features, rate) - wanted).max()
    print(f"{features}: largest difference {error:.1e}")
    assert error < 5e-3  # In FP32, both FFTs are that noisy in bands that lie 100 dB below the loudest.


if __name__ == "__main__":
    short = chirp_in_noise(960)
    arrays = {
        "sound": short,
        "whisper": whisper(short, max_length=len(short)),
        "kaldi-fbank": kaldi_fbank(short),
        "kaldi-mfcc": kaldi_mfcc(short),
    }
    np.savez(Path(__file__).parents[1] / "data/features.npz", **arrays)
