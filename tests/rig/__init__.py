"""What the tests, the benchmark and the fault drill share: a machine of their own, and the mock model APIs."""
