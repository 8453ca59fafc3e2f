"""A CLI's config dirs, as accounts."""


class Accounts:
    pass
