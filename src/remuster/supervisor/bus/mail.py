"""Mail."""


class Mail:
    pass
