"""The two samples of samples/speech beside ONNX Runtime, on one thread. Its prepare.py has made FOLDER."""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiwer
import numpy as np
import onnx
import onnxruntime
import soundfile
from onnxruntime.quantization import quantize_dynamic
from transformers import WhisperFeatureExtractor

from harness import HERE, OMFORGE, Arrays, bench, execute, heading, peer_session, row

sys.path.append(str(HERE.parent / "samples/speech"))
from prepare import DETECTOR_FILES, DETECTOR_SOURCE, MOST_TOKENS, WHISPER_SOURCE, Whisper, fetch

RATE = 16000


def word_difference(texts: list[str], references: list[str]) -> float:
    """Words that are changed, added or dropped, as a share of the references'. Case and punctuation do not count."""

    def words(lines: list[str]) -> list[str]:
        return [" ".join(re.findall(r"[\w']+", line.lower())) for line in lines]

    return float(jiwer.wer(words(references), words(texts)))


def transcribe(folder: Path, precision: str, clips: list[Path]) -> tuple[list[str], float]:
    """The transcripts, and the CPU time without that for loading."""
    command = [folder.resolve() / "transcribe", folder / precision, folder / "verify.pem", *clips]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    return done.stdout.splitlines(), float(done.stderr.split("took")[1].split()[0])


class PeerWhisper:
    """Greedy decoding as in the sample, with ONNX Runtime's dynamic INT8. It takes the whole prompt in one run."""

    def __init__(self, whisper: Whisper, scratch: Path) -> None:
        def quantized(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
            # Folding first turns the transposed embeddings into weights, which can then be quantized.
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath, options.log_severity_level = str(scratch / "folded.onnx"), 3
            onnxruntime.InferenceSession(model.SerializeToString(), options)
            # With one scale per tensor it repeats itself, and so takes longer than it should.
            quantize_dynamic(scratch / "folded.onnx", scratch / "peer.onnx", ["MatMul", "Gemm"], per_channel=True)
            return peer_session(scratch / "peer.onnx", threads=1)

        encoder = onnx.load(whisper.network("encoder_model"))
        del encoder.graph.output[1:]  # The attention weights, which nothing reads.
        self.encoder = quantized(encoder)
        self.first, self.later = (quantized(whisper.decoder(has_cache)) for has_cache in (False, True))
        self.prompt, self.texts = whisper.prompt, whisper.vocabulary()
        self.penalties = np.array([0 if text else -np.inf for text in self.texts] + [0], np.float32)

    def transcribe(self, features: Arrays) -> str:
        values = {"input_ids": np.array([self.prompt]), "encoder_hidden_states": self.encoder.run(None, features)[0]}
        decoder, text = self.first, b""
        for _ in range(MOST_TOKENS):
            logits, *caches = decoder.run(None, {port.name: values[port.name] for port in decoder.get_inputs()})
            token = int(np.argmax(logits[0, -1, : len(self.penalties)] + self.penalties))
            if token == len(self.texts):
                break
            text += self.texts[token]
            for port, cache in zip(decoder.get_outputs()[1:], caches, strict=True):
                values[port.name.replace("present", "past_key_values")] = cache
            values["input_ids"], decoder = np.array([[token]]), self.later
        return text.decode(errors="replace")


def measure_transcription(folder: Path, clips: list[Path], source: str, rounds: int) -> None:
    whisper = Whisper(source, "en")
    with tempfile.TemporaryDirectory() as scratch:
        peer = PeerWhisper(whisper, Path(scratch))
    extractor = WhisperFeatureExtractor(feature_size=whisper.config["num_mel_bins"])
    sounds = [soundfile.read(clip, dtype="float32")[0] for clip in clips]

    in_float, float_seconds = transcribe(folder, "float", clips)
    our_times, peer_times = [], []
    for _ in range(rounds):  # They take turns, so that drift in the machine's speed hits both.
        ours, seconds = transcribe(folder, "int8", clips)
        start = time.thread_time()
        # Our time includes the features, so the peer's does too.
        theirs = [peer.transcribe(dict(extractor(sound, sampling_rate=RATE, return_tensors="np"))) for sound in sounds]
        peer_times.append(time.thread_time() - start)
        our_times.append(seconds)

    sound_seconds, peer_seconds = sum(map(len, sounds)) / RATE, statistics.median(peer_times)
    print(f"\n{len(clips)} clips, {sound_seconds:.0f} s")
    heading("Whisper", "Words", "Unlike float", "Seconds", "Real-time factor", "Time / peer's")
    for name, texts, seconds in (
        ("omforge, float", in_float, float_seconds),
        ("omforge, INT8", ours, statistics.median(our_times)),
        ("ONNX Runtime, dynamic INT8", theirs, peer_seconds),
    ):
        difference = f"{word_difference(texts, in_float):.1%}"
        words = sum(len(text.split()) for text in texts)
        row(
            name, words, difference, f"{seconds:.2f}", f"{seconds / sound_seconds:.3f}", f"{seconds / peer_seconds:.2f}"
        )


def peer_step_ms(model: Path, runs: int) -> float:
    """With its buffers bound, so that Python adds next to nothing."""
    session = peer_session(model, threads=1)
    binding = session.io_binding()
    binding.bind_cpu_input("input", np.random.default_rng(0).uniform(-1, 1, (1, 576)).astype(np.float32))
    binding.bind_cpu_input("state", np.zeros((2, 1, 128), np.float32))
    binding.bind_cpu_input("sr", np.array(RATE))
    for port in session.get_outputs():
        binding.bind_output(port.name)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def peak_mb_of_stream(folder: Path, clip: Path, seconds: int) -> float:
    pcm = np.resize(soundfile.read(clip, dtype="int16")[0], seconds * RATE).tobytes()
    command = [folder.resolve() / "detect_speech", folder / "vad.omf", folder / "verify.pem"]
    done = subprocess.run(["time", "-f", "%M", *command], input=pcm, capture_output=True, check=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def measure_detection(folder: Path, clips: list[Path], source: str, rounds: int) -> None:
    runs = 2000
    model = fetch(source, *DETECTOR_FILES)

    def step_ms() -> float:
        sound = bench(folder / "vad.omf", "--runs", runs, "--threads=1")["sound"]
        return float(sound["real_time_factor"] * sound["step_ms"])

    ours, peer = np.median([(step_ms(), peer_step_ms(model, runs)) for _ in range(rounds)], axis=0)
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.json"
        flags = ["--set-input=sr=16000", "--data", clips[0].parent, "--report", report]
        execute(OMFORGE, "compare", model, folder / "vad.omf", *flags)
        agreement = json.loads(report.read_text())["task"]["agreement"]
    minute, hour = (f"{peak_mb_of_stream(folder, clips[0], seconds):.1f}" for seconds in (60, 3600))
    heading("Silero VAD", "Same decision as float", "Step, ms", "Peer's, ms", "Ratio", "MB, a minute", "MB, an hour")
    row("INT8", f"{agreement:.2%}", f"{ours:.3f}", f"{peer:.3f}", f"{ours / peer:.2f}", minute, hour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("clips", type=Path, help="a folder of English .flac files, mono at 16 kHz and up to 30 s")
    parser.add_argument("--whisper", default=WHISPER_SOURCE, help="the --model that prepare.py was given")
    parser.add_argument("--vad", default=DETECTOR_SOURCE, help="the same")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    clips = sorted(args.clips.glob("*.flac"))
    if (args.folder / "vad.omf").exists():
        measure_detection(args.folder, clips, args.vad, args.rounds)
    if (args.folder / "int8").exists():
        measure_transcription(args.folder, clips, args.whisper, args.rounds)


if __name__ == "__main__":
    main()
