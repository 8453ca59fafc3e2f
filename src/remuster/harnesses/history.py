"""Reading a CLI's past conversations."""


class History:
    pass
