"""The demo's fleet: who is in it, and what each pretends to work on."""

from msgspec import Struct

FLEET = "shop"
LEAD = "lead"


class Part(Struct, frozen=True):
    """`file` is the one that it edits, and `steps` are the lines that it prints as it goes."""

    file: str
    job: str
    steps: tuple[str, ...]


CAST = {
    LEAD: Part(
        "ROADMAP.md",
        "Plan the checkout release",
        ("Read ROADMAP.md", "Phase 2 of 4: checkout", "Look over the board", "Update ROADMAP.md"),
    ),
    "api": Part(
        "cart.py",
        "Move the cart to the new schema",
        ("Read cart.py", "Edit cart.py  +14 -6", "Run the tests  41 passed", "Write the migration"),
    ),
    "web": Part(
        "checkout.tsx",
        "Show shipping costs at checkout",
        ("Read checkout.tsx", "Edit checkout.tsx  +22 -9", "Check the types  no errors", "Build  212 kB"),
    ),
    "docs": Part(
        "orders.md",
        "Document the orders endpoint",
        ("Read orders.md", "Edit orders.md  +31 -2", "Check the links  58 good", "Add an example"),
    ),
}
