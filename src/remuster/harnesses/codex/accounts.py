"""A CLI's config dirs, as accounts."""

from remuster.harnesses.accounts import Accounts


class CodexAccounts(Accounts):
    pass
