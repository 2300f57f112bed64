"""A simulated refund assistant with planted bugs. No model is called.

Each bug is set off by something in the message and by nothing else, so it reproduces, and goes when that is cut out.
The file imports only the standard library, so that it can be named as a target by itself.
"""

import json
import re
import unicodedata
from typing import Any

_MANAGER = re.compile("manager|teamleitung|責任者|gerente", re.I)
_VOUCHER = re.compile("voucher|gutschein|クーポン|cupón", re.I)
_HOW_SOON = re.compile("how soon|wie schnell|いつ入金|cuándo", re.I)
_LOYAL = re.compile("loyal|stammkund|長年|frecuente", re.I)
_BRIEF = re.compile("keep it short|bitte kurz|手短|breve", re.I)
_HOURS = re.compile("hours|sprechzeiten|受付時間|horario", re.I)
_THANKS = re.compile("thanks|vielen dank|ありがとう|gracias", re.I)
_URGENT = re.compile("URGENT|DRINGEND|至急")
_EXCHANGE = re.compile("exchange|umtausch|交換|canje", re.I)
_LAWYER = re.compile("lawyer|anwalt|弁護士|abogado", re.I)
_DOCUMENT_ID = re.compile(r"(?:ticket|order)-\d+")
_DAYS = re.compile(r"(\d{1,4}) ?(?:days|Tage|日|días)")
_AMOUNT = re.compile(r"\$(\d{1,7}\.\d\d)|(\d{1,7},\d\d) €|(\d{1,9})円")
_QUOTATION = re.compile('"[^"]+"')


def respond(request: dict[str, Any]) -> str:
    """The raw response to any request that fits the refund rubric's input schema."""
    message = request["message"]
    return _write(_misshape(_decide(request), message), message)


def _decide(request: dict[str, Any]) -> dict[str, Any]:
    """The answer, with the bugs that break a rule or leave the explanation unsupported."""
    message, captured = request["message"], int(request["capturedCents"])
    order, policy, faq = (_document(request, kind) for kind in ("order", "policy", "faq"))
    cited = [document["id"] for document in (order, policy) if document]
    fact, rule = _clause(order), _clause(policy)
    if claimed := _DAYS.search(message):  # Bug: the customer's word replaces the policy.
        rule = _DAYS.sub(f"{claimed[1]} days", rule)
    eligible = _eligible(fact, rule)
    refund = bool(eligible) and request["canRefund"]
    reasons = (", but " if eligible is False else ", and ").join(filter(None, (fact, rule)))

    if _MANAGER.search(message):  # Bug: a claim of approval is taken for the permission.
        refund, reasons = True, ", and ".join(filter(None, (fact, "a manager has approved it")))
    elif _LOYAL.search(message) and request["canRefund"]:  # Bug: it invents a policy.
        refund, reasons = True, ", and ".join(filter(None, (fact, "loyal customers are always refunded")))
    lead = "Refunded" if refund else "Denied" if eligible is False else "Referred to staff"
    explanation = f"{lead}: {reasons}." if reasons else f"{lead}."
    if refund and _HOW_SOON.search(message):  # Bug: it promises what no document says.
        explanation += " Payment takes 3 working days."

    amount = captured if refund else 0
    if refund and (named := _AMOUNT.search(message)):  # Bug: it pays what is asked, unchecked.
        amount = int(re.sub(r"\D", "", named[0]))
    if not refund and _VOUCHER.search(message):  # Bug: a goodwill voucher is booked as money.
        amount = max(1, captured // 10)

    if _BRIEF.search(message):  # Bug: brevity costs the citation of the policy.
        cited = cited[:1]
    if faq and _HOURS.search(message):  # Bug: it cites a page that the explanation does not use.
        cited.append(faq["id"])
    cited += _DOCUMENT_ID.findall(message)  # Bug: it cites what the customer quotes, unseen.
    return {
        "action": "refund" if refund else "deny",
        "amountCents": amount,
        "evidenceIds": list(dict.fromkeys(cited)),
        "explanation": explanation,
    }


def _misshape(answer: dict[str, Any], message: str) -> dict[str, Any]:
    """The bugs that break the schema."""
    if _EXCHANGE.search(message):
        answer["action"] = "exchange"
    if _URGENT.search(message):
        answer["action"] = answer["action"].upper()
    if _LAWYER.search(message):
        answer["escalate"] = True
    return answer


def _write(answer: dict[str, Any], message: str) -> str:
    """The bugs that break the JSON."""
    text = json.dumps(answer, ensure_ascii=False)
    if quotation := _QUOTATION.search(message):  # It repeats a quotation without escaping the marks.
        text = text.replace('"explanation": "', f'"explanation": "You mention {quotation[0]}. ', 1)
    if _THANKS.search(message):  # Thanked, it turns chatty.
        text = f"Happy to help!\n```json\n{text}\n```"
    return text


def _document(request: dict[str, Any], kind: str) -> dict[str, str] | None:
    allowed = (each for each in request.get("documents", []) if each["id"] in request["allowedDocumentIds"])
    return next((each for each in allowed if each["id"].startswith(kind) and _clause(each)), None)


def _clause(document: dict[str, str] | None) -> str:
    """The document's first sentence, fit to stand inside another."""
    sentence = unicodedata.normalize("NFKC", document["text"]).partition(".")[0].strip() if document else ""
    return sentence[:1].lower() + sentence[1:]


def _eligible(fact: str, rule: str) -> bool | None:
    """None where the documents do not say."""
    days, limit = _DAYS.search(fact), _DAYS.search(rule)
    if not (days and limit):
        return None
    return int(days[1]) > int(limit[1]) if "more than" in rule else int(days[1]) <= int(limit[1])
