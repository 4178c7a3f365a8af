package arch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Some settings of Meta's models leave no trace in the tensors. Its trainer writes most of them into a checkpoint's name:
//
//	HSTU-b2-h1-dqk50-dv50-lsilud0.2-ad0.0_DotProduct_local-l2-eps1e-06_ssl-t0.05-n128-…
//	SASRec-d50-b2-h1-posi_d0.2-l2-ffn50-relu-d0.2_DotProduct_local-l2-eps1e-06_ssl-t0.05-n128-…
var metaRunName = regexp.MustCompile(`(?i)(hstu|sasrec)(?:-d\d+)?-b(\d+)-h(\d+)`)

// metaSetting is a choice in Meta's configuration, of which only the paper's value is supported.
type metaSetting struct {
	name, paper string
	// read returns the value that a run's name shows, or "". It is nil if no name does.
	read func(run string) string
}

var (
	metaItemNorm = metaSetting{"item_l2_norm", "True", readMetaSetting(`_(?:local|in-batch)(-l2-|_|-dedup)`,
		map[string]string{"-l2-": "True", "_": "False", "-dedup": "False"})}

	metaSettings = map[string][]metaSetting{
		HSTU: {
			{"linear_activation", "silu", readMetaSetting(`-dv\d+-l([a-z_]+)d\d`, nil)},
			{"normalization", "rel_bias", nil},
			{"user_embedding_norm", "l2_norm", nil},
			metaItemNorm,
		},
		SASRec: {
			{"ffn_activation_fn", "relu", readMetaSetting(`-ffn\d+-([a-z_]+)-d\d`, nil)},
			{"user_embedding_norm", "l2_norm", readMetaSetting(`-(l2|ln)-ffn\d`, map[string]string{"l2": "l2_norm", "ln": "layer_norm"})},
			metaItemNorm,
		},
	}
)

// readMetaSetting reads the pattern's group. values translates the spellings that are not the value itself.
func readMetaSetting(pattern string, values map[string]string) func(string) string {
	compiled := regexp.MustCompile(pattern)
	return func(run string) string {
		match := compiled.FindStringSubmatch(run)
		switch {
		case match == nil:
			return ""
		case values == nil:
			return match[1]
		}
		return values[match[1]]
	}
}

// CheckMetaSettings compares a config, as read from a checkpoint's tensors, with the checkpoint's
// names. It refuses the settings that would be computed wrongly, and returns those that no name shows.
func CheckMetaSettings(s Shape, names ...string) (assumed []string, err error) {
	var runs []string
	for _, name := range names {
		match := metaRunName.FindStringSubmatch(name)
		if match == nil || !strings.EqualFold(match[1], s.Architecture) || match[2] != strconv.Itoa(s.Blocks) {
			continue // it does not describe these tensors
		}
		if match[3] != strconv.Itoa(s.Heads) {
			return nil, fmt.Errorf("ImportOptions.Heads=%d is wrong: the checkpoint's name, %.200q, shows that it was trained with %s", s.Heads, name, match[3])
		}
		runs = append(runs, name)
	}
	if len(runs) == 0 {
		assumed = append(assumed, fmt.Sprintf("ImportOptions.Heads=%d", s.Heads))
	}
	for _, setting := range metaSettings[s.Architecture] {
		shown := false
		for _, run := range runs {
			if setting.read == nil {
				continue
			}
			value := setting.read(run)
			if value != "" && value != setting.paper {
				return nil, fmt.Errorf("its name, %.200q, shows that it was trained with %s=%s, and only %s is supported", run, setting.name, value, setting.paper)
			}
			shown = shown || value != ""
		}
		if !shown {
			assumed = append(assumed, setting.name+"="+setting.paper)
		}
	}
	return assumed, nil
}
