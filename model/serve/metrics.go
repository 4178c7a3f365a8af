package serve

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/transducer/transducer/model"
)

type metrics struct {
	registry   *prometheus.Registry
	unassigned requestMetrics // of the requests that no one model answers
	store      storeMetrics   // unset without a store
}

type requestMetrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

type modelMetrics struct {
	requestMetrics
	reloads, fallbacks                *prometheus.CounterVec
	replies, unknown, unknownInEvents prometheus.Counter
	counted                           prometheus.Gauge
}

type storeMetrics struct {
	events, errors *prometheus.CounterVec
	durations      *prometheus.HistogramVec
	up             prometheus.Gauge
	expired        prometheus.Counter
}

// declarer makes metrics in few words.
type declarer struct{ promauto.Factory }

func (d declarer) counter(name, help string) prometheus.Counter {
	return d.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// counters starts those of the given values at 0, so that their first count shows as a rise.
func (d declarer) counters(name, help, label string, values ...string) *prometheus.CounterVec {
	counters := d.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		counters.WithLabelValues(value)
	}
	return counters
}

func (d declarer) durations(name, help, label string) *prometheus.HistogramVec {
	return d.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(250e-6, 2, 16)}, []string{label})
}

func (d declarer) gauge(name, help string, value func() int64) {
	d.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
}

func newMetrics(s *Server) *metrics {
	all := &metrics{registry: prometheus.NewRegistry()}
	all.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWithPrefix("transducer_", all.registry)
	d := declarer{promauto.With(ours)}
	d.gauge("requests_in_progress", "Requests that hold a place in the queue.", s.admission.requests.Load)
	d.gauge("request_memory_bytes", "Shared memory that the requests in progress have reserved.", s.admission.bytes.Load)
	if s.options.Store != nil {
		all.store = d.storeMetrics()
	}
	if c := s.certificate; c != nil {
		d.gauge("certificate_expiry_seconds", "Time until the TLS certificate expires.", func() int64 { return c.current.Load().Leaf.NotAfter.Unix() - time.Now().Unix() })
	}
	named := func(name string) prometheus.Registerer {
		if s.models[0].name == "" {
			return ours
		}
		return prometheus.WrapRegistererWith(prometheus.Labels{"model_name": name}, ours)
	}
	for _, m := range s.models {
		named(m.name).MustRegister(modelCollector{m})
		m.metrics = declarer{promauto.With(named(m.name))}.modelMetrics()
	}
	if all.unassigned = s.models[0].metrics.requestMetrics; s.models[0].name != "" {
		all.unassigned = declarer{promauto.With(named(""))}.requestMetrics()
	}
	return all
}

func (d declarer) requestMetrics() requestMetrics {
	return requestMetrics{
		d.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered, by route and status."}, []string{"route", "code"}),
		d.durations("request_duration_seconds", "Time from a request's headers to its reply.", "route"),
	}
}

func (d declarer) modelMetrics() *modelMetrics {
	return &modelMetrics{
		requestMetrics:  d.requestMetrics(),
		reloads:         d.counters("reloads_total", "Attempts to load a changed model file.", "result", "ok", "failed"),
		replies:         d.counter("replies_total", "Replies of the model, with each of a batch."),
		fallbacks:       d.counters("fallbacks_total", "Replies to requests with no known item.", "kind", "trending", "popular"),
		unknown:         d.counter("unknown_items_total", "Items that replies listed as unknown."),
		unknownInEvents: d.counter("unknown_item_events_total", "Stored events that could not be counted, since the model does not know their item."),
		counted:         d.NewGauge(prometheus.GaugeOpts{Name: "counted_events", Help: "Stored events in the trend counts, beside those of the model's file."}),
	}
}

func (d declarer) storeMetrics() storeMetrics {
	return storeMetrics{
		events:    d.counters("events_total", "Events that were posted to this server.", "result", "stored", "duplicate"),
		errors:    d.counters("store_errors_total", "Calls of the store that failed.", "operation", "append", "history", "delete", "export", "changes", "expire"),
		expired:   d.counter("expired_events_total", "Events that this server has removed for their age."),
		durations: d.durations("store_duration_seconds", "Time that calls of the store took.", "operation"),
		up:        d.NewGauge(prometheus.GaugeOpts{Name: "store_up", Help: "Whether the store's journal could be read at the last try."}),
	}
}

func (m requestMetrics) observe(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.durations.WithLabelValues(route).Observe(took.Seconds())
}

func (m *modelMetrics) count(reply *model.Reply) {
	if m.replies.Inc(); reply.Fallback != "" {
		m.fallbacks.WithLabelValues(reply.Fallback).Inc()
	}
	if len(reply.Unknown) > 0 {
		m.unknown.Add(float64(len(reply.Unknown)))
	}
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// modelCollector reads a model's own counts at each scrape.
type modelCollector struct{ *served }

// Describe leaves the collector unchecked, since a reload can change which metrics it has.
func (modelCollector) Describe(chan<- *prometheus.Desc) {}

func (c modelCollector) Collect(to chan<- prometheus.Metric) {
	report := func(kind prometheus.ValueType, name, help string, value int64) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
	}
	about, now := c.model.Describe(), time.Now().Unix()
	info := prometheus.NewDesc("model_info", "The model that is being served.", []string{"model", "device"}, nil)
	to <- prometheus.MustNewConstMetric(info, prometheus.GaugeValue, 1, about.ID, c.model.Device().ID)
	if c.file != nil {
		report(prometheus.GaugeValue, "model_age_seconds", "Time since the served model's file was written.", now-c.file.written.Load())
	}
	if through := about.Provenance.TrainedThrough; through != 0 {
		report(prometheus.GaugeValue, "model_data_age_seconds", "Time since the newest event that the model was trained on.", now-through)
	}
	if c.chain != nil {
		suits := 0.0
		if c.chain.Err() == nil {
			suits = 1
		}
		ranker := prometheus.NewDesc("ranker_suits", "Whether the ranker suits the model that it follows.", []string{"ranker"}, nil)
		to <- prometheus.MustNewConstMetric(ranker, prometheus.GaugeValue, suits, c.ranker.model.ID())
		report(prometheus.GaugeValue, "ranker_age_seconds", "Time since the served ranker's file was written.", now-c.ranker.file.written.Load())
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
