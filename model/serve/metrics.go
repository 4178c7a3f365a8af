package serve

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/transducer/transducer/model"
)

type metrics struct {
	registry          *prometheus.Registry
	requests, reloads *prometheus.CounterVec
	durations         *prometheus.HistogramVec
}

func newMetrics(m *model.Model, admitted *admission) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWithPrefix("transducer_", registry)
	ours.MustRegister(modelCollector{m})
	declare := promauto.With(ours)
	declare.NewGaugeFunc(prometheus.GaugeOpts{Name: "requests_in_progress", Help: "Requests that hold a place in the queue."},
		func() float64 { return float64(admitted.requests.Load()) })
	declare.NewGaugeFunc(prometheus.GaugeOpts{Name: "request_memory_bytes", Help: "Shared memory that the requests in progress have reserved."},
		func() float64 { return float64(admitted.bytes.Load()) })
	all := &metrics{
		registry: registry,
		requests: declare.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered, by route and status."}, []string{"route", "code"}),
		reloads:  declare.NewCounterVec(prometheus.CounterOpts{Name: "reloads_total", Help: "Attempts to load a changed model file."}, []string{"result"}),
		durations: declare.NewHistogramVec(prometheus.HistogramOpts{
			Name: "request_duration_seconds", Help: "Time from a request's headers to its reply.", Buckets: prometheus.ExponentialBuckets(250e-6, 2, 16),
		}, []string{"route"}),
	}
	all.reloads.WithLabelValues("ok") // so that the first one shows as a rise
	all.reloads.WithLabelValues("failed")
	return all
}

func (m *metrics) observe(route string, next http.Handler) http.Handler {
	labels := prometheus.Labels{"route": route}
	return promhttp.InstrumentHandlerDuration(m.durations.MustCurryWith(labels), promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(labels), next))
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// modelCollector reads a model's own counts at each scrape.
type modelCollector struct{ model *model.Model }

func (c modelCollector) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, to) }

func (c modelCollector) Collect(to chan<- prometheus.Metric) {
	info := prometheus.NewDesc("model_info", "The model that is being served.", []string{"model", "device"}, nil)
	to <- prometheus.MustNewConstMetric(info, prometheus.GaugeValue, 1, c.model.ID(), c.model.Device().ID)
	report := func(kind prometheus.ValueType, name, help string, value int64) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
	}
	stats := c.model.Stats()
	report(prometheus.CounterValue, "batches_total", "Batches run on the device.", stats.Batches)
	report(prometheus.CounterValue, "batched_requests_total", "Requests in those batches.", stats.Requests)
	report(prometheus.CounterValue, "computed_events_total", "Events of histories that were computed.", stats.Events)
	report(prometheus.CounterValue, "cached_events_total", "Events of histories that came from the cache.", stats.CachedEvents)
	report(prometheus.CounterValue, "cache_evictions_total", "Users evicted from the cache.", stats.Evictions)
	report(prometheus.GaugeValue, "cache_users", "Users in the cache.", stats.CacheUsers)
	report(prometheus.GaugeValue, "cache_bytes", "Bytes of the cache in use.", stats.CacheBytes)
}
