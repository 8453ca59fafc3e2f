import re

from hypothesis import given
from hypothesis import strategies as st

from remuster.core.cluster import Letter, Mark, message_id, subject_token, unseen


def letter(seq, at=None):
    return Letter(seq, seq, "api", "web", "text", float(seq if at is None else at))


@given(st.lists(st.tuples(st.sampled_from(["send", "lose", "repeat", "receipt", "resend"]), st.integers(1, 3))))
def test_whatever_is_lost_or_repeated_each_letter_is_stored_once_and_in_order(steps):
    outbox, sent, parcels = [letter(seq) for seq in range(2, 40, 2)], 0, []
    everything, stored, mark, receipt = list(outbox), [], Mark(), 0
    for step, count in [*steps, ("resend", 0), ("send", 99)]:
        parcel = None
        if step in ("send", "lose") and (letters := [one for one in outbox if one.seq > sent][:count]):
            parcels.append((sent, letters))
            parcel, sent = parcels[-1] if step == "send" else None, letters[-1].seq
        elif step == "repeat" and parcels:
            parcel = parcels[-count % len(parcels)]
        elif step == "receipt":
            outbox = [one for one in outbox if one.seq > receipt]
        elif step == "resend":
            sent = 0
        if parcel and (verdict := unseen(mark, *parcel)):
            stored, mark, receipt = stored + verdict[0], verdict[1], parcel[1][-1].seq
    assert stored == everything


def test_a_sender_that_lost_its_database_is_not_taken_to_repeat_itself():
    again = letter(1, at=500)
    assert unseen(Mark(90, 400), 0, [again]) == ([again], Mark(1, 500))


def test_a_senders_clock_may_be_set_back():
    early = letter(91, at=3)
    new, mark = unseen(Mark(90, 400), 90, [early])
    assert new == [early]
    assert unseen(mark, 0, [letter(90, at=400), early])[0] == []


def test_ids_differ_between_machines_and_fit_a_double():
    assert message_id(7, None) == 7
    assert message_id(7, "one") != message_id(7, "two")
    assert message_id(9_000_000_000, "one") < 2**53


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_two_names_give_two_safe_tokens(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_-]+", subject_token(one))
    assert (subject_token(one) == subject_token(other)) == (one == other)
