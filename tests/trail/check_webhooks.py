"""Verifies recorded alerts as a receiver would. Usage: check_webhooks.py FILE SECRET"""

import json
import sys
from pathlib import Path

from standardwebhooks import Webhook

alerts = json.loads(Path(sys.argv[1]).read_text("utf-8"))
for alert in alerts:
    Webhook(sys.argv[2]).verify(alert["body"], alert["headers"])
print(len(alerts), "verified")
