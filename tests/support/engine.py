"""Stand-ins for the parts around the scheduler and the commit."""


class NoRules:
    """No robots.txt is needed."""

    def lacks(self, origin):
        return False

    def judge(self, task):
        return None
