"""Prometheus metrics. Labels come from the registry, back ends, error codes and model folder, never from a request."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from engine.backends.memory import reusable_bytes
from engine.runtime.cache import Cache
from schemas import OpserveError
from service.core.admission import Admission
from service.core.health import Health
from service.core.jobs import Account
from service.core.models import Models

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# The codes of sound requests that the server turned away or gave up on.
_REFUSALS = (
    "overloaded",
    "deadline_exceeded",
    "too_large",
    "upload_timeout",
    "client_left",
    "unauthorized",
    "forbidden_origin",
)


class Metrics:
    def __init__(self, levels: "Levels") -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(levels)

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, namespace="opserve", registry=registry)

        by = ("operator", "backend")
        requests = counter("requests", "Requests answered.", *by, "status")
        received = counter("request_bytes", "Bytes of request bodies.", *by)
        sent = counter("response_bytes", "Bytes of reply bodies.", *by)
        duration = Histogram(
            "opserve_request_duration_seconds",
            "From a request's head to its reply's end.",
            by,
            buckets=_BUCKETS,
            registry=registry,
        )
        self._errors = counter("errors", "Requests that failed, by the code of the error.", *by, "code")
        self._answers = counter(
            "vision_requests", "Requests that a model answered on a vision route.", "operator", "model", "status"
        )
        self._answering = Histogram(
            "opserve_vision_duration_seconds",
            "The same requests' durations.",
            ("operator", "model"),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._fallbacks = counter("fallbacks", "Requests that the CPU answered because the GPU failed.")
        refusals = counter("refusals", "Requests stopped by a limit, by overload or at the door.", "reason")
        self._refusals = {code: refusals.labels(code) for code in _REFUSALS}

        @cache
        def series(status: int, *labels: str) -> tuple[Counter, Counter, Counter, Histogram]:
            return (
                requests.labels(*labels, status),
                received.labels(*labels),
                sent.labels(*labels),
                duration.labels(*labels),
            )

        self._series = series

    def record(
        self, account: Account, status: int, error: OpserveError | None, traffic: tuple[int, int], seconds: float
    ) -> None:
        """`traffic` holds the bytes of the request's body and of the reply's."""
        labels = account.operator or "none", account.backend or "none"
        requests, received, sent, duration = self._series(status, *labels)
        requests.inc()
        received.inc(traffic[0])
        sent.inc(traffic[1])
        duration.observe(seconds)
        if account.model:
            self._answers.labels(account.operator, account.model, status).inc()
            self._answering.labels(account.operator, account.model).observe(seconds)
        if account.fallback:
            self._fallbacks.inc()
        if error:
            self._errors.labels(*labels, error.code).inc()
            if refusal := self._refusals.get(error.code):
                refusal.inc()


@dataclass(eq=False)
class Levels(Collector):
    """What is counted elsewhere anyway, read when Prometheus asks."""

    admission: Admission
    caches: Mapping[str, Cache[Any]]
    models: Models
    health: Health
    connections: Callable[[], int]

    def collect(self) -> Iterator[Metric]:
        yield from self._load()
        yield from self._caches()
        yield from self._faults()

    def _load(self) -> Iterator[Metric]:
        admission = self.admission
        yield GaugeMetricFamily("opserve_connections", "Connections that are open.", self.connections())
        yield GaugeMetricFamily(
            "opserve_queue_depth", "Requests waiting for memory or a thread.", admission.queue_depth
        )
        yield GaugeMetricFamily("opserve_jobs_running", "Requests at work in a thread.", admission.jobs_running)
        yield GaugeMetricFamily("opserve_bytes_in_flight", "Memory held by requests.", admission.bytes_in_flight)
        yield GaugeMetricFamily("opserve_reusable_bytes", "Freed buffers, held for later requests.", reusable_bytes())

    def _caches(self) -> Iterator[Metric]:
        hits = CounterMetricFamily("opserve_cache_hits", "Lookups that found their entry.", labels=["cache"])
        misses = CounterMetricFamily("opserve_cache_misses", "Lookups that did not.", labels=["cache"])
        size = GaugeMetricFamily("opserve_cache_bytes", "Memory that a cache's entries count for.", labels=["cache"])
        planner = self.models.jobs.engine.planner
        tallies = {name: (cache.hits, cache.misses, cache.nbytes) for name, cache in self.caches.items()} | {
            "plans": (planner.hits["operator"], planner.misses["operator"], planner.cache.plan_bytes),
            "models": (planner.hits["partition"], planner.misses["partition"], planner.cache.resident_bytes),
            "weights": (planner.store.hits, planner.store.misses, planner.cache.weight_bytes),
        }
        for name, (found, missed, nbytes) in tallies.items():
            hits.add_metric([name], found)
            misses.add_metric([name], missed)
            size.add_metric([name], nbytes)
        yield from (hits, misses, size)

    def _faults(self) -> Iterator[Metric]:
        ready = GaugeMetricFamily("opserve_model_ready", "Whether a model can be served.", labels=["model"])
        for name, is_ready in self.models.readiness().items():
            ready.add_metric([name], is_ready)
        faults = GaugeMetricFamily("opserve_fault", "Whether a part of the server is out of order.", labels=["part"])
        for part, is_broken in self.health.faults().items():
            faults.add_metric([part], is_broken)
        stale = GaugeMetricFamily(
            "opserve_model_stale", "Whether a model serves on, since its new file is broken.", labels=["model"]
        )
        for name, version in self.models.repository.versions().items():
            stale.add_metric([name], version.stale_reason is not None)
        yield from (ready, stale, faults)
        yield CounterMetricFamily(
            "opserve_gpu_mismatches",
            "Trials in which the GPU's results differed from the CPU's.",
            self.models.jobs.engine.mismatches,
        )
