"""Writes the same calls as each monitoring tool would, with the oddities of its real output."""

import csv
import io
import json
from collections import defaultdict
from datetime import UTC, datetime
from statistics import mean, median
from typing import NamedTuple

START = 1_800_000_000
# The good services, fastest first. Every bad one but `hung` answers faster than they do.
GOOD = {"http://carol/": 40, "http://alpha/": 60, "http://bravo/": 400}
AVAILABILITY = {
    **dict.fromkeys(GOOD, 1),
    "http://flaky/": 1 / 3,
    "http://busy/": 0,
    "http://refused/": 0,
    "http://hung/": 0,
}


class Call(NamedTuple):
    user: str
    url: str
    time: int
    ms: float
    status: int  # 0 with no reply

    @property
    def ok(self):
        return self.status == 200

    @property
    def timed_out(self):
        return not self.status and self.ms >= 1000

    @property
    def date(self):
        return datetime.fromtimestamp(self.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def probe(users, rounds=range(6)):
    """The second user's calls take twice as long, so that a mix-up of users shows."""
    calls = []
    for turn in rounds:
        for user in users:
            answers = {url: (ms + turn % 3 - 1, 200) for url, ms in GOOD.items()} | {
                "http://flaky/": (15, 200) if turn % 3 == 2 else (2, 503),
                "http://busy/": (2, 503),
                "http://refused/": (1, 0),
                "http://hung/": (1000, 0),
            }
            factor = 2 if user == "102" else 1
            calls += [
                Call(user, url, START + 60 * turn, ms * factor, code) for url, (ms, code) in answers.items()
            ]
    return calls


def as_csv(rows, header=None):
    text = io.StringIO()
    writer = csv.DictWriter(text, header.split(",") if header else list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def curl(calls):
    """Since version 8.1, `url` stands beside keys such as `url.host`."""
    return as_lines(
        {
            "errormsg": None if call.status else "Could not connect to server",
            "exitcode": 0 if call.status else 28 if call.timed_out else 7,
            "http_code": call.status,
            "http_connect": 0,
            "local_ip": "10.0.0.2" if call.status else "",
            "response_code": call.status,
            "speed_download": 2048 / call.ms if call.status else 0,
            "time_connect": 0.0001 if call.status else 0,
            "time_namelookup": 0.00002,
            "time_starttransfer": call.ms / 1001 if call.status else 0,
            "time_total": call.ms / 1000,
            "url": call.url,
            "url.host": call.url.split("/")[2],
            "url.user": None,
            "url_effective": call.url,
        }
        for call in calls
    )


def k6_points(calls, tagged):
    for call in calls:
        own = {"location": call.user, "build": "7"} if tagged else {}
        tags = {"method": "GET", "name": call.url, "url": call.url, "scenario": "default", "group": ""}
        tags |= {"status": str(call.status), "expected_response": str(call.ok).lower()}
        if not call.ok:
            tags |= (
                {"error_code": "1503"} if call.status else {"error_code": "1212", "error": "dial: refused"}
            )
        took = call.ms if call.status or call.timed_out else 0
        metrics = {"http_reqs": 1, "http_req_duration": took, "http_req_blocked": 0.4}
        for metric, value in (metrics | {"http_req_failed": int(not call.ok)}).items():
            yield call, metric, value, tags, own
        yield call, "checks", int(call.ok), {"check": "is 200"}, own
        yield call, "vus", 2, {}, own


def k6_csv(calls, tagged=True):
    """The order of the tags in `extra_tags` changes from row to row."""
    rows = [
        {"metric_name": metric, "timestamp": call.time, "metric_value": f"{value:f}", **tags}
        | {"extra_tags": "&".join(sorted(map("=".join, own.items()), reverse=row % 5 < 2))}
        for row, (call, metric, value, tags, own) in enumerate(k6_points(calls, tagged))
    ]
    return as_csv(
        rows,
        "metric_name,timestamp,metric_value,check,error,error_code,expected_response,group,method,name,proto,"
        "scenario,service,status,subproto,tls_version,url,extra_tags,metadata",
    )


def k6_json(calls, tagged=True):
    records, declared = [], set()
    for call, metric, value, tags, own in k6_points(calls, tagged):
        if metric not in declared:
            declared.add(metric)
            about = {"name": metric, "type": "trend", "thresholds": [], "submetrics": None}
            records.append({"type": "Metric", "data": about, "metric": metric})
        data = {"time": call.date.replace("Z", ".324383019Z"), "value": value, "tags": tags | own}
        records.append({"metric": metric, "type": "Point", "data": data})
    return as_lines(records)


def jmeter(calls, hosts=True):
    rows = []
    for call in calls:
        row = {
            "timeStamp": call.time * 1000,
            "elapsed": call.ms,
            "label": "HTTP Request",
            "responseCode": call.status or "Non HTTP response code: java.net.ConnectException",
            "responseMessage": "OK" if call.ok else "Service Unavailable",
            "threadName": "Thread Group 1-1",
            "dataType": "text",
            "success": str(call.ok).lower(),
            "failureMessage": "",
            "bytes": 2048,
            "sentBytes": 120,
            "grpThreads": 1,
            "allThreads": 1,
            "URL": call.url,
            "Latency": call.ms - 1,
            **({"Hostname": call.user} if hosts else {}),
            "IdleTime": 0,
            "Connect": 1,
        }
        rows.append(row)
        if call.timed_out:
            message = "Number of samples in transaction : 7, number of failing samples : 3"
            rows.append(
                row | {"label": "Visit", "responseCode": "", "responseMessage": message, "URL": "null"}
            )
    return as_csv(rows)


def locust_totals(calls, prefix=""):
    """A row for each address, and then one for all. The times include those of failed calls."""
    for url in [*dict.fromkeys(call.url for call in calls), None]:
        own = [call for call in calls if url in (None, call.url)]
        times, latest = [call.ms for call in own], [call for call in own if call.time == own[-1].time]
        yield {
            "Type": "GET" if url else "",
            "Name": url or "Aggregated",
            f"{prefix}Request Count": len(own),
            f"{prefix}Failure Count": sum(not call.ok for call in own),
            f"{prefix}Median Response Time": median(times),
            f"{prefix}Average Response Time": mean(times),
            "Requests/s": len(latest),
            "Failures/s": sum(not call.ok for call in latest),
            "50%": median(call.ms for call in latest) if prefix else median(times),
            "100%": max(times),
        }


def locust(calls):
    return as_csv(list(locust_totals(calls)))


def locust_history(calls):
    """The totals run from the start, while the rates and percentiles are those of the moment."""
    rows = [
        {"Timestamp": now, "User Count": 2, **row}
        for now in sorted({call.time for call in calls})
        for row in locust_totals([call for call in calls if call.time <= now], "Total ")
    ]
    return as_csv([rows[0] | {"Name": "Aggregated", "Requests/s": 0, "50%": "N/A"}, *rows])


def atlas_ping(calls):
    def result(call):
        took = call.ms if call.ok else -1
        packets = [{"rtt": took} if call.ok else {"x": "*"}] * 3
        about = {"fw": 5080, "type": "ping", "msm_id": 9, "prb_id": int(call.user), "timestamp": call.time}
        times = {"min": took, "avg": took, "max": took, "result": packets}
        sent = 3 if call.status or call.timed_out else 0  # as when the name is not found
        return about | {"dst_name": call.url, "sent": sent, "rcvd": 3 * call.ok, "dup": 0} | times

    return json.dumps([result(call) for call in calls])


def atlas_http(calls):
    def result(call):
        answer = {"rt": call.ms, "res": call.status, "hsize": 131, "bsize": 2048, "ver": "1.1"}
        error = {"err": "connect: timeout"} if call.timed_out else {"dnserr": "name not found"}
        about = {"fw": 5080, "type": "http", "msm_id": 9, "prb_id": int(call.user), "timestamp": call.time}
        return about | {"uri": call.url, "result": [{"method": "GET"} | (answer if call.status else error)]}

    return json.dumps([result(call) for call in calls])


def prometheus(calls, located=True):
    """A query for a whole job also brings a series for each phase of a call."""
    series = defaultdict(list)
    for call in calls:
        labels = {"instance": call.url, "job": "blackbox"} | ({"location": call.user} if located else {})
        for own, value in [
            ({"__name__": "probe_duration_seconds"}, call.ms / 1000),
            ({"__name__": "probe_http_duration_seconds", "phase": "connect"}, 0.0002),
            ({"__name__": "probe_http_duration_seconds", "phase": "tls"}, 0),
            ({"__name__": "probe_success"}, int(call.ok)),
            ({"__name__": "up"}, 1),
        ]:
            series[json.dumps(own | labels)].append([call.time + 0.294, str(value)])
    result = [{"metric": json.loads(labels), "values": values} for labels, values in sorted(series.items())]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def promtool(calls):
    return json.dumps(json.loads(prometheus(calls))["data"]["result"])


def telegraf_point(call):
    """A 503 is a `success`. A call with no reply has neither a time nor the tag `status_code`."""
    result, code = (
        ("success", 0) if call.status else ("timeout", 4) if call.timed_out else ("connection_failed", 3)
    )
    tags = {"host": call.user, "method": "GET", "result": result, "server": call.url}
    fields = {"result_code": code, "result_type": result}
    if call.status:
        tags |= {"status_code": call.status}
        fields |= {"content_length": 2048, "http_response_code": call.status, "response_time": call.ms / 1000}
    return tags, fields


def telegraf(calls):
    records = []
    for call in calls:
        tags, fields = telegraf_point(call)
        records += [
            {
                "fields": {"usage_idle": 97.5},
                "name": "cpu",
                "tags": {"host": call.user},
                "timestamp": call.time,
            },
            {"fields": fields, "name": "http_response", "tags": tags, "timestamp": call.time},
        ]
    return as_lines(records)


def influx_ping(calls):
    return as_csv(
        [
            {"name": "ping", "time": call.date, "average_response_ms": call.ms if call.ok else ""}
            | {
                "host": call.user,
                "percent_packet_loss": 100 * (not call.ok),
                "result_code": 0,
                "url": call.url,
            }
            for call in calls
        ]
    )


def influx_1(calls):
    points = [(call, *telegraf_point(call)) for call in calls]
    return as_csv(
        [
            {"name": "http_response", "time": call.time * 10**9} | tags | fields
            for call, tags, fields in points
        ],
        "name,time,content_length,host,http_response_code,method,response_time,result,result_code,result_type,"
        "server,status_code",
    )


def influx_2(calls):
    """A block for each type of value and set of tags. The tag `result` repeats the name of a column."""
    blocks = defaultdict(list)
    for call in calls:
        tags, fields = telegraf_point(call)
        for field, value in fields.items():
            kind = {int: "long", float: "double", str: "string"}[type(value)]
            cells = ["", "", 0, call.date, value, field, "http_response", *tags.values()]
            blocks[kind, tuple(tags)].append(",".join(map(str, cells)))
    lines = []
    for (kind, tags), rows in blocks.items():
        lines += [
            "#group,false,false,false,false,true,true" + ",true" * len(tags),
            f"#datatype,string,long,dateTime:RFC3339,{kind},string,string" + ",string" * len(tags),
            "#default,_result,,,,," + "," * len(tags),
            ",result,table,_time,_value,_field,_measurement," + ",".join(tags),
            *rows,
            "",
        ]
    return "\r\n".join(lines) + "\r\n"
