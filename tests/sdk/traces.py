"""Holds an exported trace against OpenTelemetry's own message types. Usage: traces.py FILE"""

import json
import re
import sys
from pathlib import Path

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

body = json.loads(Path(sys.argv[1]).read_text())
spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"]
# OTLP's JSON has its ids in hex, where protobuf's has base64.
for span in spans:
    assert re.fullmatch("[0-9a-f]{32}", span.pop("traceId"))
    assert re.fullmatch("[0-9a-f]{16}", span.pop("spanId"))
    assert re.fullmatch("([0-9a-f]{16})?", span.pop("parentSpanId"))
request = ParseDict(body, ExportTraceServiceRequest())
parsed = request.resource_spans[0].scope_spans[0].spans
assert parsed and all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in parsed)
print(f"{len(parsed)} spans are valid")
