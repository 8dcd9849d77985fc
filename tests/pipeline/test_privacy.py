"""Every stage, Ray's search included, under a system-call tracer in a loopback-only network."""

import ipaddress
import re


def beyond_loopback(trace):
    """The traced calls that bind, connect or send to anything but loopback, or look up a name."""
    found = []
    for line in trace.splitlines():
        for text in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line):
            address = ipaddress.ip_address(text)
            if (
                not (getattr(address, "ipv4_mapped", None) or address).is_loopback
                or "htons(53)" in line
            ):
                found.append(line)
    return found


def test_the_trace_reader_notices_what_it_should():
    lines = [
        'connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16)',
        'connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16)',
        'bind(3, {sa_family=AF_INET6, sin6_port=htons(1), inet_pton(AF_INET6, "::", &sin6_addr)})',
        'bind(3, {sa_family=AF_INET6, inet_pton(AF_INET6, "::ffff:127.0.0.1", &sin6_addr)})',
    ]
    assert beyond_loopback("\n".join(lines)) == lines[:3]


def test_nothing_is_addressed_beyond_loopback(traced):
    trace = (traced.root / "trace").read_text(errors="replace")
    assert trace.count("127.0.0.1") > 20  # Ray's own traffic, so the tracer did follow it
    assert beyond_loopback(trace) == []
    assert not list(traced.root.glob("*ray*"))  # the run had this folder for its home
