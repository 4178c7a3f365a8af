package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

var million = size{items: 1_000_000, dim: 64, blocks: 2, heads: 2}

// filteredBenchmarks time a search under rules, beside the same without.
func filteredBenchmarks() (benchmarks []Benchmark) {
	shared := sync.OnceValues(million.withCatalogue)
	for _, users := range []struct {
		pass, work string
		lengths    []int
	}{{"", "200 events", []int{maxLen}}, {"256:", "256 × jagged 200", kerneltest.Jagged(256, maxLen)}} {
		for _, c := range []struct {
			pass, work string
			rules      model.Request
		}{
			{"none", "no rule", model.Request{}},
			{"1%", "a where that passes 1%", model.Request{Where: "price < 1"}},
			{"50%", "a where that passes 50%", model.Request{Where: "price < 50"}},
			{"all", "that, a boost and at most 2 of a brand", model.Request{
				Where: "price < 50", Boost: []model.Boost{{Where: "brand < '2'", By: 1.5}}, Diversify: model.Diversify{By: "brand", Max: 2},
			}},
		} {
			pass := serving{size: million, lengths: users.lengths, rules: c.rules, shared: shared}
			benchmarks = append(benchmarks, Benchmark{Case: "F1", Pass: users.pass + c.pass, work: fmt.Sprintf("top 10 for %s, %s; %v", users.work, c.work, million), run: pass.run})
		}
	}
	return benchmarks
}

// withCatalogue makes a model in which each item has a random price below 100, and one of 1,000 brands.
func (s size) withCatalogue() (*model.Snapshot, error) {
	snapshot, err := snapshotOf(s.trainer(onCPU))
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(2, 0))
	prices, brands := make([]string, s.items), make([]string, s.items)
	for item := range s.items {
		prices[item], brands[item] = strconv.FormatFloat(float64(random.IntN(10_000))/100, 'f', 2, 64), strconv.Itoa(random.IntN(1000))
	}
	table := &dataset.Catalogue{Items: s.ids(), Columns: []dataset.Attribute{{Name: "price", Cells: prices}, {Name: "brand", Cells: brands}}}
	return train.UpdateCatalogue(snapshot, table, train.UpdateOptions{})
}
