"""The demo's fleet: who is in it, and what each pretends to work on."""

from msgspec import Struct

FLEET = "shop"
LEAD = "lead"
# Each account's pretended use of its five-hour and seven-day limits, in percent.
ACCOUNTS = {"work": (46, 31), "personal": (38, 74)}


class Part(Struct, frozen=True):
    """`steps` make up one turn, after which it is idle for `rest` seconds. `tokens` is what a step pretends to cost."""

    file: str
    job: str
    steps: tuple[str, ...]
    rest: float
    tokens: int
    accounts: tuple[str, ...] = ("work",)


CAST = {
    LEAD: Part(
        "ROADMAP.md",
        "Plan the checkout release",
        ("Read ROADMAP.md", "Look over the board", "Phase 2 of 4: checkout"),
        rest=9,
        tokens=2100,
    ),
    "api": Part(
        "cart.py",
        "Move the cart to the new schema",
        ("Read cart.py", "Search for cart_id: 9 matches", "Edit cart.py: +14 -6", "Run the tests: 41 passed") * 3,
        rest=3,
        tokens=5200,
    ),
    "web": Part(
        "checkout.tsx",
        "Show shipping costs at checkout",
        ("Read checkout.tsx", "Edit checkout.tsx: +22 -9", "Check the types: no errors", "Build: 212 kB") * 2,
        rest=4,
        tokens=3900,
    ),
    "search": Part(
        "ranking.go",
        "Rank products in stock first",
        ("Read ranking.go", "Edit ranking.go: +8 -3", "Run the benchmark: 4.1 ms", "Run the tests: 17 passed"),
        rest=5,
        tokens=4400,
    ),
    "docs": Part(
        "orders.md",
        "Document the orders endpoint",
        ("Read orders.md", "Edit orders.md: +31 -2", "Check the links: 58 good") * 2,
        rest=2,
        tokens=1700,
        accounts=("personal", "work"),
    ),
}
