"""The two programs of samples/speech, on speech that espeak-ng makes. .ci/speech builds them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from harness import HERE, OMFORGE, execute
from speech import RATE, transcribe, word_difference

FOLDER = Path(os.environ["SPEECH_FOLDER"])
CALIBRATION = [
    "Please turn on the light in the kitchen and close the door.",
    "What will the weather be like tomorrow morning?",
    "My sister works in a small office near the station.",
    "Remind me to call the doctor when I get home.",
]
SPOKEN = ["We will meet again next year.", "Thank you very much for your help today."]


def speak(text, path):
    execute("espeak-ng", "-v", "en-us", "-s", 140, "-w", path, text)
    return path


def at_model_rate(path):
    sound, rate = soundfile.read(path)
    return resample_poly(sound, RATE, rate)


@pytest.fixture(scope="module")
def prepare(tmp_path_factory):
    clips = tmp_path_factory.mktemp("clips")
    for number, text in enumerate(CALIBRATION):
        speak(text, clips / f"{number}.wav")
    script = HERE.parent / "samples/speech/prepare.py"
    return lambda *words: execute("env", f"OMFORGE={OMFORGE}", sys.executable, script, *words, "--calib", clips)


def test_speech_is_found_between_pauses(prepare, tmp_path):
    prepare("vad", FOLDER, "--model", os.environ["SILERO_FOLDER"])
    pause = np.random.default_rng(0).normal(scale=0.002, size=2 * RATE)
    first, second = (np.trim_zeros(at_model_rate(speak(text, tmp_path / "a.wav"))) for text in SPOKEN)
    parts = [pause, first, pause, second, pause]
    pcm = (np.concatenate(parts).clip(-1, 1) * 32767).astype(np.int16).tobytes()
    command = [FOLDER / "detect_speech", FOLDER / "vad.omf", FOLDER / "verify.pem"]
    found = subprocess.run(command, input=pcm, capture_output=True, check=True).stdout.decode()
    edges = np.cumsum([len(part) for part in parts[:-1]]) / RATE
    assert list(map(float, re.findall(r"\d+\.\d+", found))) == pytest.approx(edges, abs=0.3)

    execute(OMFORGE, "keygen", "--output-dir", tmp_path)
    assert subprocess.run([*command[:2], tmp_path / "verify.pem"], input=pcm, capture_output=True).returncode == 1


def test_files_are_transcribed(prepare, tmp_path):
    prepare("whisper", FOLDER, *(["--model", os.environ["WHISPER_FOLDER"]] if "WHISPER_FOLDER" in os.environ else []))
    clips = [speak(text, tmp_path / f"{number}.wav") for number, text in enumerate(SPOKEN)]
    # In stereo, and with one sentence in each of two windows.
    first, second = map(at_model_rate, clips)
    both = np.concatenate([np.pad(first, (0, 30 * RATE - len(first))), second])
    soundfile.write(tmp_path / "both.flac", np.stack([both, both], axis=1), RATE)
    for precision in ("float", "int8"):
        texts = transcribe(FOLDER, precision, [*clips, tmp_path / "both.flac"])[0]
        assert word_difference(texts, [*SPOKEN, " ".join(SPOKEN)]) <= 0.1, texts
