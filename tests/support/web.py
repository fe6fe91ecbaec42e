"""Runs `crawler serve` for a test."""

import requests


class Server:
    def __init__(self, cli, *flags):
        self.process = cli.start("serve", "--port", 0, *flags)
        self.url = self.process.stderr.readline().split()[1].rstrip("/")
        self.session = requests.Session()
        self.session.trust_env = False

    def __call__(self, method, path, status=200, **options):
        answer = self.session.request(method, self.url + path, timeout=60, **options)
        assert answer.status_code == status, answer.text
        return answer

    def job(self, id):
        return self("GET", f"/jobs/{id}").json()
