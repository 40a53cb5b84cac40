"""Makes the signed INT8 containers that the two samples run, from a model on the Hugging Face hub or in a folder."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

OMFORGE = os.environ.get("OMFORGE", "omforge")
DETECTOR_SOURCE, DETECTOR_FILES = "onnx-community/silero-vad", ("onnx/model.onnx", "silero_vad.onnx")
WHISPER_SOURCE = "Xenova/whisper-tiny"
MOST_PROMPT, MOST_TOKENS = 8, 224  # As in transcribe.c.
SOUND_SUFFIXES = {".flac", ".mp3", ".ogg", ".opus", ".wav"}
Conversions = dict[str, tuple[Path, list[str]]]  # By the name of a container: its ONNX file, and its flags.


def execute(*command: object) -> str:
    words = list(map(str, command))
    print("$", shlex.join(words), file=sys.stderr)
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stdout or done.returncode)
    return done.stdout


def convert(model: Path, container: Path, keys: Path, *flags: object) -> None:
    print(execute(OMFORGE, "convert", model, "-o", container, "--sign-key", keys / "sign.pem", *flags))


def fetch(source: str, *names: str) -> Path:
    """A file of a folder, by any of its names, or of a repository on the hub, by the first."""
    if not Path(source).is_dir():
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(source, names[0]))
    for name in names:
        if (Path(source) / name).is_file():
            return Path(source) / name
    sys.exit(f"{source} has no {' or '.join(names)}")


def prepare_detector(args: argparse.Namespace) -> None:
    convert(
        fetch(args.model, *DETECTOR_FILES),
        args.folder / "vad.omf",
        args.folder,
        *("--input-shape=input:1,576;state:2,1,128", "--set-input=sr=16000", "--state=state=stateN"),
        *("--sample-rate=16000", "--hop=512", "--quant=int8", "--calib", args.calib),
    )


class Whisper:
    """The files that `optimum-cli export onnx` writes, or that Xenova/whisper-tiny has."""

    def __init__(self, source: str, language: str) -> None:
        self.source = source
        self.config = self.read_json("config.json")
        self.generation = self.read_json("generation_config.json")
        self.prompt = [self.generation["decoder_start_token_id"]]
        if self.generation.get("is_multilingual", True):
            languages = self.generation["lang_to_id"]
            if f"<|{language}|>" not in languages:
                sys.exit(f"--language is none of {', '.join(name.strip('<|>') for name in languages)}")
            self.prompt += [languages[f"<|{language}|>"], self.generation["task_to_id"]["transcribe"]]
        self.prompt.append(self.generation["no_timestamps_token_id"])

    def read_json(self, name: str) -> Any:
        return json.loads(fetch(self.source, name).read_bytes())

    def network(self, name: str) -> Path:
        return fetch(self.source, f"onnx/{name}.onnx", f"{name}.onnx")

    def vocabulary(self) -> list[bytes]:
        """The bytes of each token of text. Those that Whisper must not choose are empty."""
        # vocab.json spells a byte as its Latin-1 letter if that is visible, and otherwise counts on from U+0100.
        visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
        hidden = [byte for byte in range(256) if byte not in visible]
        byte_of = {chr(byte): byte for byte in visible} | {chr(256 + at): byte for at, byte in enumerate(hidden)}
        suppressed = set(self.generation["suppress_tokens"])
        texts = [b""] * self.generation["eos_token_id"]
        for spelling, token in self.read_json("vocab.json").items():
            if token < len(texts) and token not in suppressed:
                texts[token] = bytes(byte_of[letter] for letter in spelling).replace(b"\0", b"")
        return texts

    def decoder(self, has_cache: bool) -> onnx.ModelProto:
        """The merged decoder holds two networks behind an If: one for the first token, and one for the others."""
        model = onnx.load(self.network("decoder_model_merged"))
        name = "then_branch" if has_cache else "else_branch"
        branch = next(attribute.g for attribute in model.graph.node[-1].attribute if attribute.name == name)
        read = {tensor for node in branch.node for tensor in node.input}
        inputs = [port for port in model.graph.input if port.name in read]
        weights = [tensor for tensor in [*model.graph.initializer, *branch.initializer] if tensor.name in read]
        # The attention weights are left out, and so are the encoder's keys and values once they are inputs.
        wanted = r"logits|present.*decoder.*" if has_cache else r"logits|present.*"
        outputs = [port for port in branch.output if re.fullmatch(wanted, port.name)]
        graph = onnx.helper.make_graph(branch.node, name, inputs, outputs, weights)
        return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)

    def conversions(self, scratch: Path) -> Conversions:
        frames, layers = self.config["max_source_positions"], range(self.config["decoder_layers"])
        onnx.save(self.decoder(has_cache=False), scratch / "cross.onnx")
        onnx.save(self.decoder(has_cache=True), scratch / "decoder.onnx")
        encoder = [
            f"--input-shape=input_features:1,{self.config['num_mel_bins']},{2 * frames}",
            "--outputs=last_hidden_state",
            "--sample-rate=16000",
            "--features=whisper",
        ]
        keys_and_values = (f"present.{layer}.encoder.{part}" for layer in layers for part in ("key", "value"))
        cross = [
            f"--input-shape=input_ids:1,1;encoder_hidden_states:1,{frames},{self.config['d_model']}",
            "--set-input=input_ids=0",  # Only its batch size matters to these outputs.
            f"--outputs={','.join(keys_and_values)}",
        ]
        decoder = [
            "--input-shape=input_ids:1,1",
            f"--dim=encoder_sequence_length_out={frames}",
            f"--dim=past_decoder_sequence_length=0..{MOST_PROMPT + MOST_TOKENS}",
            "--state=past_key_values.*.decoder.*=present.*.decoder.*",
        ]
        return {
            "encoder": (self.network("encoder_model"), encoder),
            "cross": (scratch / "cross.onnx", cross),
            "decoder": (scratch / "decoder.onnx", decoder),
        }

    def write_tokens(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "vocabulary.bin").write_bytes(b"".join(text + b"\0" for text in self.vocabulary()))
        (folder / "prompt.txt").write_text(" ".join(map(str, self.prompt)) + "\n")


def record_calibration(args: argparse.Namespace, prompt: list[int], scratch: Path) -> dict[str, Path]:
    """What each of the float containers reads while it transcribes the clips."""
    in_float = args.folder / "float"
    samples = {"encoder": args.calib, "cross": scratch / "cross", "decoder": scratch / "decoder"}
    execute(OMFORGE, "run", in_float / "encoder.omf", "--data", args.calib, "--output-dir", scratch / "heard")
    clips = sorted(file for file in args.calib.iterdir() if file.suffix.lower() in SOUND_SUFFIXES)
    samples["cross"].mkdir()
    for clip in clips:
        heard = np.load(scratch / "heard" / f"{clip.stem}.npz")["last_hidden_state"]
        np.savez(samples["cross"] / f"{clip.stem}.npz", encoder_hidden_states=heard)

    execute(OMFORGE, "run", in_float / "cross.omf", "--data", samples["cross"], "--output-dir", samples["decoder"])
    transcripts = execute(
        args.folder.resolve() / "transcribe", "--ids", in_float, args.folder / "verify.pem", *clips
    ).splitlines()
    for clip, ids in zip(clips, transcripts, strict=True):
        file = samples["decoder"] / f"{clip.stem}.npz"
        arrays = {name.replace("present", "past_key_values"): array for name, array in np.load(file).items()}
        # One sequence: the tokens are stacked, and the encoder's keys and values serve all its steps.
        arrays["input_ids"] = np.array([*prompt, *map(int, ids.split())], np.int64).reshape(-1, 1, 1)
        np.savez(file, **arrays)
    return samples


def prepare_transcriber(args: argparse.Namespace) -> None:
    whisper = Whisper(args.model, args.language)
    with tempfile.TemporaryDirectory() as scratch:
        conversions = whisper.conversions(Path(scratch))
        whisper.write_tokens(args.folder / "float")
        for name, (model, flags) in conversions.items():
            convert(model, args.folder / "float" / f"{name}.omf", args.folder, *flags)

        samples = record_calibration(args, whisper.prompt, Path(scratch))
        whisper.write_tokens(args.folder / "int8")
        for name, (model, flags) in conversions.items():
            int8 = ["--quant=int8", "--calib", samples[name]]
            convert(model, args.folder / "int8" / f"{name}.omf", args.folder, *flags, *int8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    detector = commands.add_parser("vad", help="Silero VAD, as FOLDER/vad.omf")
    detector.set_defaults(prepare=prepare_detector, model=DETECTOR_SOURCE)
    transcriber = commands.add_parser("whisper", help="Whisper, in FOLDER/float and FOLDER/int8")
    transcriber.set_defaults(prepare=prepare_transcriber, model=WHISPER_SOURCE)
    transcriber.add_argument("--language", default="en", help="default: %(default)s")
    for command in (detector, transcriber):
        command.add_argument("folder", type=Path, help="has the built samples, and the keys of `omforge keygen`")
        command.add_argument("--model", help="a folder, or a repository on the hub (default: %(default)s)")
        command.add_argument("--calib", type=Path, required=True, help="a folder of clips of speech, up to 30 s each")
    args = parser.parse_args()
    args.prepare(args)


if __name__ == "__main__":
    main()
