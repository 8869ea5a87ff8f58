"""The JSON reader and writer, against Python's own."""

import json
import math
import random
import shutil
import struct
import subprocess
from decimal import Decimal, localcontext

import pytest


@pytest.fixture(scope="module")
def echo(driver):
    def run(texts, *arguments, env=None):
        raw = [text.encode() if isinstance(text, str) else text for text in texts]
        stdin = b"".join(b"%d\n%s" % (len(text), text) for text in raw)
        lines = driver("json_echo")(*arguments, stdin=stdin, env=env).stdout.split("\n")[:-1]
        assert len(lines) == len(texts)
        return lines

    return run


def refuse_surrogates(pairs):
    """Sees the members that a repeated key hides, too."""
    json.dumps(pairs, ensure_ascii=False).encode()
    return dict(pairs)


def rewritten(text):
    """What Python makes of it, or None if it is to be refused."""
    try:
        value = json.loads(
            text if isinstance(text, str) else text.decode("utf-8-sig"), object_pairs_hook=refuse_surrogates
        )
        return json.dumps(value, ensure_ascii=False).encode().decode()
    except ValueError:
        return None


def check(echo, texts):
    for text, line in zip(texts, echo(texts), strict=True):
        assert (None if line.startswith("!") else line) == rewritten(text), text


def random_double(rng):
    while not math.isfinite(number := struct.unpack("d", rng.randbytes(8))[0]):
        pass
    return number


def random_text(rng, depth=0):
    """JSON in many spellings, with repeated keys."""
    space = rng.choice(["", "", " ", "\n\t\r"])
    kind = rng.randrange(7 if depth < 4 else 5)
    if kind == 0:
        return rng.choice(["null", "true", "false", "NaN", "Infinity", "-Infinity", "-0", "-0.0", "1E400"])
    if kind == 1:
        return str(rng.randrange(-(10 ** rng.randrange(30)), 10 ** rng.randrange(30)))
    if kind == 2:
        return f"{rng.randrange(1000)}.{rng.randrange(1000):03}{rng.choice(['', 'e5', 'E-07', 'e+22'])}"
    if kind < 5:
        letters = rng.choices('ab "\\/\0\b\f\n\r\t\x1f\x7f\xe9\u2028\uffff\U0001f600', k=rng.randrange(6))
        return json.dumps("".join(letters), ensure_ascii=kind == 3)
    values = [random_text(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 3, 20 if depth == 0 else 2]))]
    if kind == 6:
        keys = ["a", "\\u0061", "a\\u0000", "", *"bcdefghijklmn"]
        values = [f'"{rng.choice(keys)}"{space}:{space}{value}' for value in values]
    return "[{"[kind - 5] + space + f"{space},".join(values) + space + "]}"[kind - 5]


def test_random_documents(echo):
    rng = random.Random(1)
    check(echo, [random_text(rng) for _ in range(3000)])


def test_damaged_documents_are_refused_exactly_when_python_refuses(echo):
    rng = random.Random(2)
    texts = []
    for _ in range(6000):
        text = bytearray(random_text(rng, depth=2).encode())
        at = rng.randrange(len(text))
        text[at : at + rng.choice([0, 1, 1, 99])] = rng.choices(b'"\\,:[]{}0-.eEud \0\xc3\xed\xa0', k=at % 2)
        texts.append(bytes(text))
    assert 1000 < sum(rewritten(text) is None for text in texts) < 5500
    check(echo, texts)


def test_doubles_are_written_with_the_shortest_digits(echo):
    rng = random.Random(3)
    numbers = [random_double(rng) for _ in range(10000)]
    numbers += [round(rng.uniform(0, 10 ** rng.randrange(18)), rng.randrange(12)) for _ in range(10000)]
    edges = [2.0**power for power in range(-1074, 1024)] + [float(f"1e{power}") for power in range(-323, 309)]
    numbers += [math.nextafter(edge, toward) for edge in edges for toward in (0, edge, math.inf)]
    check(echo, [repr(number) for number in numbers])


def test_decimals_are_read_to_the_nearest_double(echo):
    rng = random.Random(4)
    texts = [
        "1e99999999999999999999999",
        "0e99999999999",
        "-1e-9999999999999999999999",
        "1" + "0" * 400 + ".0",
    ]
    texts += ["0." + "0" * 20000 + "15e20001", "15" + "0" * 20000 + "e-20001"]
    with localcontext() as context:
        context.prec = 2000
        for number in [0.0, 5e-324, 2.2250738585072009e-308] + [abs(random_double(rng)) for _ in range(300)]:
            midpoint = (Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2
            texts += [f"{midpoint * (1 + nudge * Decimal('1e-900')):e}" for nudge in (-1, 0, 1)]
    check(echo, texts)


@pytest.mark.parametrize("decimals", [0, 4, 9])
def test_rounding_is_pythons(echo, decimals):
    rng = random.Random(5)
    ties = [(rng.randrange(-20000, 20000) + 0.5) / 10**decimals for _ in range(3000)]
    numbers = [math.nextafter(tie, toward) for tie in ties for toward in (-math.inf, tie, math.inf)]
    numbers += [rng.random() * 10 ** rng.randrange(-12, 20) for _ in range(3000)] + [0.03125, -1e-20, 1e308]
    assert echo([repr(n) for n in numbers], decimals) == [repr(round(n, decimals)) for n in numbers]


def test_a_large_object_keeps_first_positions_and_last_values(echo):
    check(echo, ["{" + ",".join(f'"k{i * 7919 % 150000}":{i}' for i in range(260000)) + "}"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1, column 1: the text ends early"),
        ('{\n "é": tru}', "line 2, column 7: expected a value"),
        ('{"a": 1,}', "a comma before '}'"),
        ("['a']", "double quotes"),
        ('"hi \\ud83d"', "column 5: a lone surrogate"),
        ('"\\ude00\\ud83d"', "a lone surrogate"),
        (b'"caf\xe9"', "column 5: invalid UTF-8"),
        ('"a\nb"', "a control character"),
        ('"C:\\path"', "an unknown escape"),
        ("007", "needless 0"),
        ("{} {}", "more text follows"),
        ("{}".encode("utf-16"), "UTF-16"),
        ("[" * 513 + "]" * 513, "limit of 512"),
        ('{"a":' * 100000, "limit of 512"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_refusal_names_the_place_and_the_cause(echo, text, words):
    (line,) = echo([text])
    assert line.startswith("!invalid JSON at line ")
    assert words in line


def test_the_deepest_nesting_and_a_byte_order_mark_are_read(echo):
    deep = "[" * 512 + "]" * 512
    assert echo([deep, "\ufeff[1]"]) == [deep, "[1]"]


def test_numbers_ignore_a_locale_with_a_decimal_comma(driver, echo, tmp_path):
    if not shutil.which("localedef"):
        pytest.skip("localedef is not installed")
    charmap = "".join(f"<U{byte:04X}> /x{byte:02x}\n" for byte in range(128))
    (tmp_path / "charmap").write_text(
        f"<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n{charmap}END CHARMAP\n"
    )
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3;3\nEND LC_NUMERIC\n'
    )
    # It warns of the categories that are left out, and exits with 1.
    arguments = ["-c", "-f", tmp_path / "charmap", "-i", tmp_path / "source", tmp_path / "comma"]
    subprocess.run(["localedef", *arguments], capture_output=True, check=False)
    env = {"LOCPATH": tmp_path, "LC_NUMERIC": "comma", "LC_ALL": None}
    (tmp_path / "leaks").write_text("leak:argz_add_sep\n")  # glibc's newlocale leaks its copy of LOCPATH.
    env["LSAN_OPTIONS"] = f"suppressions={tmp_path / 'leaks'}:print_suppressions=0"
    assert driver("json_echo")(env=env).stderr == "decimal point: ,\n"
    text = "[0.25, 1234567.5, 0.30000000000000004, 1.5e-07, 1.7976931348623157e+308]"
    assert echo([text], env=env) == [text]
