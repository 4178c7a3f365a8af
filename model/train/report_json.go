package train

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model"
)

type object = map[string]any

// MarshalJSON names each metric as [Metrics.Get] does.
func (r Report) MarshalJSON() ([]byte, error) {
	report := r.object(object{
		"protocol": r.Protocol, "model": r.Model, "holdout": r.Holdout, "seen": r.Seen,
		"users": r.Users, "items": r.Items, "unknown_targets": r.UnknownTargets,
		"new": r.New.object(object{}), "repeated": r.Repeated.object(object{}),
	})
	if r.Tasks != nil {
		tasks := object{}
		for _, task := range r.Tasks {
			tasks[task.Name] = task
		}
		report["tasks"] = tasks
		for _, retrievalOnly := range [...]string{"seen", "new", "repeated"} {
			delete(report, retrievalOnly)
		}
	}
	if r.Untrained.Targets > 0 {
		untrained := r.Untrained.object(object{})
		if report["untrained"] = untrained; r.AmongUntrained.byName != nil {
			untrained["among_untrained"] = r.AmongUntrained.byName
		}
	}
	if r.Against != nil {
		report["against"] = r.Against
	}
	if r.Gain != nil {
		report["ranker"], report["gain"] = r.Ranker, r.Gain
	}
	if r.Blend != "" {
		report["blend"] = r.Blend
	}
	if r.Warnings != nil {
		report["warnings"] = r.Warnings
	}
	return json.Marshal(report)
}

// object adds the scores to some fields.
func (s Scores) object(fields object) object {
	if fields["targets"] = s.Targets; s.Targets == 0 {
		return fields
	}
	for name, value := range s.byName {
		fields[name] = value
	}
	if b := s.Baselines; b.Popular.byName != nil {
		fields["baselines"] = object{"popular": b.Popular.byName, "recent": b.Recent.byName, "trending": b.Trending.byName, "repeat": b.Repeat.byName}
	}
	if s.Old.byName != nil {
		fields["old"] = s.Old.byName
	}
	if s.Retriever.byName != nil {
		fields["retriever"] = s.Retriever.byName
	}
	return fields
}

// UnmarshalJSON reads what MarshalJSON writes, such as a model's [model.Provenance.Report]. Tasks come in the order of their names.
func (r *Report) UnmarshalJSON(text []byte) error {
	var fields struct {
		Protocol, Model, Holdout, Blend, Ranker string
		Seen                                    model.Seen
		Users, Items                            int
		UnknownTargets                          int `json:"unknown_targets"`
		New, Repeated, Untrained                object
		Tasks                                   map[string]object
		Against, Gain                           *Comparison
		Warnings                                []string
	}
	var all object
	if err := cmp.Or(json.Unmarshal(text, &fields), json.Unmarshal(text, &all)); err != nil {
		return err
	}
	*r = Report{
		Protocol: fields.Protocol, Model: fields.Model, Holdout: fields.Holdout, Seen: fields.Seen, Blend: fields.Blend, Ranker: fields.Ranker, Gain: fields.Gain,
		Users: fields.Users, Items: fields.Items, UnknownTargets: fields.UnknownTargets, Against: fields.Against, Warnings: fields.Warnings,
		Scores: scoresIn(all), New: scoresIn(fields.New), Repeated: scoresIn(fields.Repeated),
		Untrained: scoresIn(fields.Untrained), AmongUntrained: metricsOf(metricsIn(fields.Untrained["among_untrained"])),
	}
	for name := range r.byName {
		if digits, found := strings.CutPrefix(name, "hr@"); found {
			cutoff, _ := strconv.Atoi(digits)
			r.Cutoffs = append(r.Cutoffs, cutoff)
		}
	}
	slices.Sort(r.Cutoffs)
	for _, name := range slices.Sorted(maps.Keys(fields.Tasks)) {
		r.Tasks = append(r.Tasks, taskScoresIn(name, fields.Tasks[name]))
	}
	return nil
}

var metricName = regexp.MustCompile(`^(\w+@\d+|mrr|auc|logloss|rmse|mae)$`)

// metricsIn returns those of a JSON object, or nil.
func metricsIn(value any) (metrics map[string]float64) {
	fields, _ := value.(object)
	for name, field := range fields {
		if number, isNumber := field.(float64); isNumber && metricName.MatchString(name) {
			if metrics == nil {
				metrics = map[string]float64{}
			}
			metrics[name] = number
		}
	}
	return metrics
}

func scoresIn(fields object) Scores {
	targets, _ := fields["targets"].(float64)
	baselines, _ := fields["baselines"].(object)
	s := Scores{Targets: int(targets), Metrics: metricsOf(metricsIn(fields)), Old: metricsOf(metricsIn(fields["old"])), Retriever: metricsOf(metricsIn(fields["retriever"]))}
	for name, metrics := range map[string]*Metrics{"popular": &s.Baselines.Popular, "recent": &s.Baselines.Recent, "trending": &s.Baselines.Trending, "repeat": &s.Baselines.Repeat} {
		*metrics = metricsOf(metricsIn(baselines[name]))
	}
	return s
}

func taskScoresIn(name string, fields object) TaskScores {
	targets, _ := fields["targets"].(float64)
	positives, isBinary := fields["positives"].(float64)
	s := TaskScores{Name: name, Regression: !isBinary, Targets: int(targets), Positives: int(positives), TaskMetrics: metricsIn(fields), Old: metricsIn(fields["old"])}
	if baselines, found := fields["baselines"].(object); found {
		s.Baselines = map[string]TaskMetrics{}
		for baseline, metrics := range baselines {
			s.Baselines[baseline] = metricsIn(metrics)
		}
	}
	return s
}
