"""Mail cleaning on what mail programs write: history goes, requests stay, and encoded mail is refused."""

import json
import shlex
import subprocess
import sys

import pytest

from conftest import DATA
from engine import as_lines

FILES = DATA / "mail"
REPLY = "That fixed it, the export works again now."
OLD = "I want a refund right now. Give me my money back."
SAM = "Sam Roe <sam@example.com>"
ATTRIBUTIONS = [
    f"On Tue, 1 Dec 2026 at 09:15, {SAM} wrote:",
    f"On Tue, Dec 1, 2026 at 9:15\u202fAM {SAM}\nwrote:",
    "On Tue, Dec 1, 2026 at 9:15 AM The Support Team <\nhelp@example.com> wrote:",
    f"On Tuesday, December 1, 2026 at 09:15:00 AM GMT+1, {SAM} wrote:",
    "On 12/1/26 9:15 AM, Sam Roe wrote:",
    "On Tuesday, Sam Roe wrote:",
    "On 1 Dec 2026, at 09:15, sam roe <sam@example.com> wrote:",
    "On Tue, Dec 1, 2026 at 9:15 AM the Yahoo! billing team <help@example.com> wrote:",
    f"{SAM} wrote:",
    f"Quoting {SAM}:",
    f"2026-12-01 9:15 GMT+01:00 {SAM}:",
    f"---- On Tue, 01 Dec 2026 09:15:00 +0100 {SAM} wrote ----",
    f"Am Di., 1. Dez. 2026 um 09:15 Uhr schrieb {SAM}:",
    "Am 01.12.26 um 09:15 schrieb Sam Roe:",
    f"Le mar. 1 déc. 2026 à 09:15, {SAM} a écrit\u00a0:",
    "El mar, 1 dic 2026 a las 9:15, Sam Roe (<sam@example.com>) escribió:",
    f"Em ter., 1 de dez. de 2026 às 09:15, {SAM}\nescreveu:",
    f"Il giorno mar 1 dic 2026 alle ore 09:15 {SAM} ha scritto:",
    f"Op 1 dec. 2026 om 09:15 heeft {SAM} het volgende geschreven:",
    f"Den tis 1 dec. 2026 kl 09:15 skrev {SAM}:",
    f"wt., 1 gru 2026 o 09:15 {SAM} napisał(a):",
    f"вт, 1 дек. 2026\u202fг. в 09:15, {SAM}:",
    f"2026年12月1日(火) 9:15 {SAM}:",
    f"{SAM} 于2026年12月1日周二 09:15写道：",
    f"2026년 12월 1일 (화) 오전 9:15, {SAM}님이 작성:",
]
HEADERS = [
    f"-------- Original message --------\nFrom: {SAM}",
    f"________________________________\nFrom: {SAM}\nSent: Tuesday, December 1, 2026 9:15 AM",
    f"From: {SAM}\nDate: Tuesday, 1 December 2026 at 09:15\nTo: Help",
    f"From: {SAM}\nTo: Help",
    "From: Sam Roe [mailto:sam@example.com]",
    "From: Team 42\nSent: Tuesday",
    f"*From:* {SAM}\n*Sent:* Tuesday",
    "De\u00a0: Sam Roe\nEnvoyé\u00a0: mardi 1 décembre 2026",
    "De: Sam Roe\nEnviada em: terça-feira, 1 de dezembro de 2026",
    "Von: Sam Roe\nGesendet: Dienstag",
    f"发件人：{SAM}\n发送时间：2026年12月1日",
]
OWN_LINES = [
    "On 3 December I was charged twice, please refund. Your colleague wrote:",
    f"On 3 December 2026 a second charge appeared on that card and {SAM} wrote:",
    "On 3 December 2026 billing failed. Sam wrote:",
    "On 03.12.2026 we were charged twice. Sam wrote:",
    "Am 3.12.2026 wurde doppelt abgebucht, bitte erstatten. Ihr Kollege schrieb:",
    "Le 3 décembre 2026 j'ai payé deux fois. Sam a écrit :",
    "From: my side it works, but please refund the account sam@example.com",
    "From: 10 May\nDate: 15 May 2026",
    "Thanks for nothing, the parcel never came",
    "Sent from my phone yesterday and never answered",
]
ENDINGS = [
    "Thanks, Łukasz",
    "Thanks again!\nSam",
    "Warmest regards,\nSam Roe",
    "Muito obrigada,\nAna",
    "Merci,\nAnne",
    "Enviado do meu smartphone Samsung Galaxy.",
    "Envoyé depuis mon iPhone",
    "Sent from Mail for Windows 10",
    "If you have received this email in error, please delete it.",
    "Esta mensagem é confidencial e de uso exclusivo do destinatário.",
    "Ce message est confidentiel. Si vous avez reçu ce message par erreur, supprimez-le.",
]


@pytest.fixture(scope="module")
def clean(driver):
    def call(*mails):
        out = driver("inspect")("mail", stdin=as_lines(*map(json.dumps, mails))).stdout
        return [each.get("text", each) for each in map(json.loads, out.split("\n")[:-1])]

    return call


@pytest.mark.parametrize("heading", ATTRIBUTIONS + HEADERS)
def test_history_goes_under_any_heading(clean, heading):
    mails = [f"{REPLY}{gap}{heading}{gap}{mark}{OLD}\n" for mark in ("", "> ") for gap in ("\n", "\n\n")]
    mails += [mails[0].replace("\n", end) for end in ("\r\n", "\r")]
    assert clean(*mails) == [REPLY] * len(mails)


@pytest.mark.parametrize("line", OWN_LINES)
def test_the_senders_own_line_is_no_heading(clean, line):
    own = f"{REPLY}\n{line}"
    above = [f"{own}\n{quote}> {OLD}" for quote in ("", f"{SAM} wrote:\n", f"{ATTRIBUTIONS[0]}\n")]
    assert clean(f"{own}\n{OLD}", *above) == [f"{own}\n{OLD}", own, own, own]


@pytest.mark.parametrize("ending", ENDINGS)
def test_closings_and_notices_go(clean, ending):
    assert clean(f"{REPLY}\n\n{ending}") == [REPLY]


def test_a_short_reply_keeps_its_history_only_if_it_needs_it(clean):
    whole = ["Thanks!", "That fixed it.", "Please close my account."]
    leaning = ["Yes please, thanks.", "Any update on this?", "+1"]
    mails = [f"{reply}\n\n{ATTRIBUTIONS[0]}\n{OLD}" for reply in whole + leaning]
    assert clean(*mails) == whole + mails[len(whole) :]


def test_a_mails_own_header_is_no_history(clean):
    own = f"Subject: Export\nFrom: {SAM}\nDate: Tue, 1 Dec 2026\n\n{REPLY}"
    assert clean(f"{own}\n\n{HEADERS[2]}\n\n{OLD}") == [own]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("history_without_marks.txt", 1),
        ("request_above_attribution.txt", 2),
        ("request_starts_with_on.txt", 2),
    ],
)
def test_the_request_is_what_is_left(clean, name, lines):
    mail = (FILES / name).read_text()
    assert clean(mail) == ["\n".join(mail.split("\n")[:lines])]


def test_encoded_mail_is_refused_with_a_command_that_decodes_it(clean, layac, tiny):
    path = FILES / "base64.eml"
    done = layac("predict", "--file", path, "--clean-mail", "--noul", "Refund?", "--model", tiny, status=4)
    _, flag, program, *_ = shlex.split(done.stderr.partition("as with: ")[2])
    decoded = subprocess.run(
        [sys.executable, flag, program], input=path.read_bytes(), capture_output=True, check=True
    )
    assert decoded.stdout.startswith(b"I was billed twice this month.")

    printable = "Subject: Hi\r\ncontent-transfer-encoding: Quoted-Printable\r\n\r\nR=C3=BCckerstat=\r\ntung"
    bare = path.read_text().split("\n\n")[2]
    assert [each["error"] for each in clean(printable, bare)] == ["encoded_mail"] * 2
    quoting = "Your mails have this header, and look broken:\nContent-Transfer-Encoding: base64"
    assert clean(quoting) == [quoting]
