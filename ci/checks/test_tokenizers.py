"""Token ids against llama-tokenize and the makers' libraries, and converted metadata against gguf-py.

INFERLAB_VOCABULARIES may name a folder of more vocabularies: GGUF files, and folders of tokenizer files.
"""

# ruff: noqa: SIM905 (as lists, the words below would take a line each)
import functools
import json
import os
import random
import shutil
import unicodedata
from pathlib import Path

import gguf
import huggingface_hub
import pytest
import sentencepiece
import tokenizers
import transformers
from support import LICENCE, run

HUB = {"gpt2": "openai-community/gpt2", "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct"}
TRAINED = ["like-llama2", "like-gemma", "like-llama2-json", "like-gemma-json"]
MORE = os.environ.get("INFERLAB_VOCABULARIES")
OTHERS = {path.name: path for path in sorted(Path(MORE).iterdir())} if MORE else {}
SETTINGS = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True}
FOLDERS = [*HUB, *TRAINED, *(name for name, path in OTHERS.items() if path.is_dir())]
ALL = [*HUB, *TRAINED, *OTHERS]

PRE_TOKENIZERS = """
    gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum modern-bert roberta-bpe
    jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code
    smollm starcoder refact command-r codeshell exaone minerva-7b
    llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano
    dbrx smaug-bpe glm4 chatglm-bpe
    qwen2 deepseek-r1-qwen stablelm2 megrez hunyuan solar-open grok-2 kormo f2llmv2 tekken
""".split()

WORDS = """
    the The HTTPServer getURLs I'm they'LL 'S 're 'ſ 'K x y 0 7 12 1234567 3.14e-9 ½ ٣٤ Ⅷ ² naïve café ŁÓDŹ
    Straße ǅ ʰ Привет ΑΒΓδ 東京タワー 漢字 한국어 नमस्ते ไทย עברית 🙂 👩‍👩‍👧 🇯🇵
    ( ) {} [] ; // /* -> ... ! ? " ' _ / \\ ▁
""".split()
BLANKS = [" "] * 8 + ["  ", "    ", " " * 37, "\n", "\n\n", "\r\n"]
BLANKS += "\r\t\v\f\x1c\x85\xa0\u180e\u2003\u2028\u3000"
MARKS = ["e\u0301", "\u0301", "\u200d", "\ufeff", "\ufffd", "\x7f", "\x01"]
# Some are special by their names alone, whatever type a file gives them.
NAMED = (
    "<s> </s> <unk> <|endoftext|> <|im_end|> <end_of_turn> <PAD> [PAD] <PRE> <|end|> <mask> [MASK]".split()
)
BROKEN = [b"\x80", b"\xbf", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x99", b"\xff", b"\xc1\xa1", b"\xed\xa0\x80"]


def drawn(parts, count, seed=1):
    return parts[0][:0].join(random.Random(seed).choices(parts, k=count))


MIXED = drawn(WORDS + BLANKS + MARKS, 20_000)
# Assigned by Unicode 3.2, so that every library knows their classes.
OLD = [chr(c) for c in range(1, 0x30000) if unicodedata.ucd_3_2_0.category(chr(c)) not in ("Cn", "Cs")]
PLAIN = {
    "prose": LICENCE.read_text(),
    "code": Path(json.decoder.__file__).read_text(),
    "mixed": "x" + MIXED,
    "characters": drawn(OLD[:12_000] + OLD[12_000::20] + BLANKS * 100, 20_000),
    "runs": "".join(c * n + "." for c in " \n\ta1é-" for n in (1, 2, 3, 31, 32, 33, 100, 513)),
}


def texts(special):
    """Texts by name, as bytes, for a vocabulary with these special tokens."""
    special = random.Random(1).sample(special, min(len(special), 200)) + NAMED
    cut = [token[:-1] for token in special[::5]]
    return {name: text.encode() for name, text in PLAIN.items()} | {
        "special": drawn(special + cut + (WORDS[:9] + BLANKS) * 3, 3000).encode(),
        "broken": drawn(BROKEN * 4 + [part.encode() for part in WORDS + BLANKS], 5000) + b"\xe2",
        "blank": b" ",
    }


def our_ids(model, path):
    return json.loads(run("lab-engine", "tokenize", "-m", model, "-f", path))


def assert_same_ids(model, cases, folder):
    for name, text in cases.items():
        (folder / name).write_bytes(text)
        theirs = run(
            "llama-tokenize", "-m", model, "-f", folder / name, "--ids", "--no-escape", "--log-disable"
        )
        assert our_ids(model, folder / name) == json.loads(theirs), name


def train_sentencepiece(folder, gemma):
    runs = ["▁" * n for n in range(2, 32)] + ["\n" * n for n in range(1, 9)] if gemma else []
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter("".join(PLAIN[name] for name in ["prose", "code", "mixed"]).split("\n")),
        model_prefix=folder / "tokenizer", model_type="bpe", vocab_size=3000, byte_fallback=True,
        normalization_rule_name="identity", remove_extra_whitespaces=False, allow_whitespace_only_pieces=True,
        add_dummy_prefix=not gemma, user_defined_symbols=runs, num_threads=1, minloglevel=2,
    )  # fmt: skip
    model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    added = {model.piece_to_id(token): {"content": token, "special": False} for token in runs}
    (folder / "tokenizer_config.json").write_text(json.dumps(SETTINGS | {"added_tokens_decoder": added}))


def merges_of(ids):
    """Every way to make each token from two others, for a vocabulary whose ids are its ranks."""
    halves = ((token[:i], token[i:]) for token in sorted(ids, key=ids.get) for i in range(1, len(token)))
    return [(left, right) for left, right in halves if left in ids and right in ids]


def sentencepiece_as_json(source, folder, gemma):
    model = sentencepiece.SentencePieceProcessor(str(source / "tokenizer.model"))
    ids = {model.id_to_piece(i): i for i in range(len(model))}
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(ids, merges_of(ids), unk_token="<unk>", byte_fallback=True)
    )
    steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = tokenizers.normalizers.Sequence(steps[1:] if gemma else steps)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(SETTINGS))


@pytest.fixture(scope="module")
def vocabulary_folder(tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        if name in OTHERS:
            shutil.copytree(OTHERS[name], folder, dirs_exist_ok=True)
        elif name in HUB:
            for file in ["tokenizer.json", "tokenizer_config.json"]:
                shutil.copy(huggingface_hub.hf_hub_download(HUB[name], file), folder)
        elif name.endswith("-json"):
            sentencepiece_as_json(make(name.removesuffix("-json")), folder, "gemma" in name)
        else:
            train_sentencepiece(folder, "gemma" in name)
        return folder

    return make


def makers(folder):
    """The size of the folder's vocabulary, and a function from text to ids by its makers' library."""
    if (folder / "tokenizer.model").exists():
        model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
        return len(model), model.encode
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.get_vocab_size(), lambda text: tokenizer.encode(text, add_special_tokens=False).ids


@pytest.fixture(scope="module")
def vocabulary_file(vocabulary_folder):
    """The GGUF file of a tiny model with the vocabulary, and three rows to spare."""

    @functools.cache
    def make(name):
        if name in OTHERS and OTHERS[name].is_file():
            return OTHERS[name]
        folder = vocabulary_folder(name)
        config = transformers.LlamaConfig(
            vocab_size=makers(folder)[0] + 3, hidden_size=32, intermediate_size=32, num_hidden_layers=1,
            num_attention_heads=1, tie_word_embeddings=True,
        )  # fmt: skip
        if (folder / "tokenizer.model").exists():  # then gguf-py looks only at config.json
            model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
            config.bos_token_id, config.eos_token_id = model.bos_id(), model.eos_id()
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
        return run("lab-engine", "convert", folder, "--type", "q8_0", "--cache", folder / "cache").strip()

    return make


@functools.cache
def tokenizer_keys(model):
    fields = gguf.GGUFReader(model).fields.items()
    return {key.split(".")[-1]: field.contents() for key, field in fields if key.startswith("tokenizer.")}


@pytest.mark.parametrize("name", ALL)
def test_ids_match_llama_tokenize(name, vocabulary_file, tmp_path):
    keys = tokenizer_keys(vocabulary_file(name))
    special = [
        token for token, kind in zip(keys["tokens"], keys["token_type"], strict=True) if kind in (2, 3, 4)
    ]
    assert_same_ids(vocabulary_file(name), texts(special), tmp_path)


@pytest.mark.parametrize("name", ALL)
def test_decoding_gives_the_text_back(name, vocabulary_file, tmp_path):
    def round_trip(text):
        (tmp_path / "text").write_bytes(text.encode())
        (tmp_path / "ids").write_text(str(our_ids(vocabulary_file(name), tmp_path / "text")))
        return run("lab-engine", "tokenize", "-m", vocabulary_file(name), "--decode", "-f", tmp_path / "ids")

    begin = round_trip("")
    # SentencePiece's mark comes back as a space, and some vocabularies have no token for these controls.
    lossy = dict.fromkeys(map(ord, "▁\x04\x06\x13\x14\x16\x1d"))
    for kind, text in (PLAIN | {"special": "<s>a<|endoftext|> b<|im_end|>c</s>"}).items():
        kept = text.translate(lossy)
        same = round_trip(kept) == begin + kept  # pytest would take minutes to show the difference
        assert same, kind


@pytest.mark.parametrize("name", FOLDERS)
def test_ids_match_the_makers_library(name, vocabulary_folder, vocabulary_file, tmp_path):
    keys = tokenizer_keys(vocabulary_file(name))
    encode = makers(vocabulary_folder(name))[1]
    for text in [PLAIN["prose"], PLAIN["code"], " ".join(WORDS[10:25])]:
        (tmp_path / "text").write_bytes(text.encode())
        begin = [keys["bos_token_id"]] if keys["add_bos_token"] else []
        assert our_ids(vocabulary_file(name), tmp_path / "text") == begin + encode(text)


@pytest.mark.parametrize("name", FOLDERS)
def test_metadata_matches_gguf_py(name, vocabulary_folder, vocabulary_file):
    keys = tokenizer_keys(vocabulary_file(name))
    theirs = gguf.SpecialVocab(vocabulary_folder(name), load_merges=keys["model"] == "gpt2")
    assert keys.get("merges", []) == theirs.merges
    assert keys.get("chat_template") == theirs.chat_template
    spelled = {"unk": "unknown", "pad": "padding", "sep": "seperator"}
    assert theirs.special_token_ids
    for role, token in theirs.special_token_ids.items():
        assert keys[f"{spelled.get(role, role)}_token_id"] == token
    for role in {"bos", "eos"} & theirs.add_special_token.keys():
        assert keys[f"add_{role}_token"] == theirs.add_special_token[role]


@pytest.fixture(scope="module")
def unsplit():
    """Tokens and merges learnt with no regard for words, so that any wrong cut changes the ids."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=6000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator((MIXED[i : i + 40] for i in range(0, len(MIXED), 40)), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [" ".join(pair) for pair in model["merges"]]


def write_byte_level(path, pre_tokenizer, tokens, merges, special):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(pre_tokenizer)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens + special)
    writer.add_token_types([1] * len(tokens) + [3] * len(special))
    writer.add_token_merges(merges)
    writer.add_bos_token_id(len(tokens))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_pre_tokenizer_matches_llama_tokenize(name, unsplit, tmp_path):
    tokens, merges = unsplit
    # Without every tenth merge, some tokens can be had only as whole words.
    kept = [merge for rank, merge in enumerate(merges) if rank % 10]
    special = ["<s>", "<mask>", "[MASK]", "<s><", "s><mask>"]
    # llama.cpp gives a role to one of <PAD> and [PAD], whichever its hash table has first.
    ordinary = [token for token in NAMED if token not in [*special, "[PAD]"]]
    model = write_byte_level(tmp_path / "v.gguf", name, tokens + ordinary, kept, special)
    cases = texts(special)
    joined = b"".join(cases[part] for part in ["mixed", "characters", "runs", "special", "broken"])
    assert_same_ids(model, {"all": joined}, tmp_path)


def instructions(model, text, folder):
    (folder / "text").write_text(text)
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={folder}/counts"]
    run(*counter, "lab-engine", "tokenize", "-m", model, "-f", folder / "text")
    return int((folder / "counts").read_text().rpartition("summary:")[2])


WORST = {
    "prose": PLAIN["prose"][:16384],
    "word": "".join(filter(str.islower, PLAIN["prose"][:16384])),
    "letter": "A",
    "spaces": " ",
    "lines": " \n",
    "digits": "1234567890",
    "special": "<|reserved_7|><s><|endoftext|>",
    "nearly special": "<|reserved_",
}


@pytest.mark.parametrize("name", ["gpt2", "like-llama2", "like-gemma", "llama-bpe", "tekken"])
def test_time_is_linear(name, vocabulary_file, unsplit, tmp_path):
    special = [f"<|reserved_{i}|>" for i in range(10_000)]
    model = (
        vocabulary_file(name)
        if name in ALL
        else write_byte_level(tmp_path / "v.gguf", name, *unsplit, special)
    )
    count = functools.partial(instructions, model, folder=tmp_path)
    load = count("")
    for kind, unit in WORST.items():
        short, long = (
            (count((unit * (size // len(unit) + 1))[:size]) - load) / size for size in (1 << 15, 1 << 19)
        )
        print(f"{kind}: {short:.0f} instructions a byte at 32 KiB, {long:.0f} at 512 KiB")
        # Quadratic work would give 16 times as many. The queue of one word's merges adds its logarithm.
        assert long < 1.25 * short, kind
