"""The compiled linear algebra behind ``evaluate``, ``solve`` and the loops; see ``planning``."""
