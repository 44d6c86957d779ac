"""A session's memory of its last few reports, so that a repeat changes and counts nothing.

A receipt is a fingerprint and the answer that was given, packed with the others, newest first.
"""

from hashlib import blake2b

from ctxbudget.core.stored.state import Rejection
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import Report

MAX_RECEIPTS = 32
FINGERPRINT_BYTES = 5
RECEIPT_BYTES = FINGERPRINT_BYTES + 1


def fingerprint(ticket: Ticket, report: Report, *, assistant: bool) -> bytes:
    usage = report.usage
    counts = (usage.prompt_tokens, usage.output_tokens) if usage else None
    facts = (ticket.issued_ns, ticket.local, assistant, counts, report.failure)
    return blake2b(repr(facts).encode(), digest_size=FINGERPRINT_BYTES).digest()


def answer_given(receipts: bytes, mark: bytes) -> Rejection | None:
    at = receipts.find(mark)
    if at < 0 or at % RECEIPT_BYTES:
        return None
    return Rejection(receipts[at + FINGERPRINT_BYTES])


def with_receipt(receipts: bytes, mark: bytes, answer: Rejection) -> bytes:
    return (mark + bytes([answer]) + receipts)[: MAX_RECEIPTS * RECEIPT_BYTES]
