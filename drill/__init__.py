"""The fault drill: `scripts/drill`. docs/performance.md says what it does and what it has shown."""
