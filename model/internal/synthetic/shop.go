package synthetic

import (
	"fmt"
	"math"
	"strings"

	"github.com/transducer/transducer/model/dataset"
)

// Shop returns 12 weeks of purchases, with about 10 a user, and the catalogue of the shop: a title, a kind, tags and a price, of which some are
// missing. Customers like a few kinds and styles and have a budget. The kind is stated, but the style shows only in some words of the title and in the tags.
func Shop(seed uint64, users int) ([]dataset.Event, *dataset.Catalogue) {
	const kinds, styles, synonyms, fillers = 12, 8, 3, 60
	w, items := newWorld(seed, 7*12), grown(users, 18, 0.5)
	style, price, shelves := make([]int, items), make([]float64, items), zipf(items, 0.5)
	columns := []dataset.Attribute{{Name: "title"}, {Name: "kind"}, {Name: "tags"}, {Name: "price"}}
	for item := range items {
		style[item], price[item] = w.IntN(styles), w.logNormal(20, 0.8)
		title := []string{fmt.Sprint("style", style[item]*synonyms+w.IntN(synonyms)), fmt.Sprint("thing", item%kinds*synonyms+w.IntN(synonyms)), fmt.Sprint("no", item)}
		for range 1 + w.count(1) {
			title = append(title, fmt.Sprint("word", w.rank(fillers)))
		}
		tags := fmt.Sprintf("tag%d|tag%d", style[item]/2, styles+w.IntN(6))
		for i, cell := range []string{strings.Join(title, " "), fmt.Sprint("kind", item%kinds), tags, fmt.Sprintf("%.2f", price[item])} {
			if w.chance(0.05) {
				cell = ""
			}
			columns[i].Cells = append(columns[i].Cells, cell)
		}
	}
	for user := range users {
		likes, looks, budget, bought := w.taste(kinds, 2, 0.05), w.taste(styles, 2, 0.1), w.logNormal(20, 0.6), map[int]bool{}
		offer := func() int {
			for {
				if item := w.draw(shelves); w.chance(looks[style[item]] * math.Exp(-math.Abs(math.Log(price[item]/budget)))) {
					return item
				}
			}
		}
		for _, at := range w.visits(max(1, w.logNormal(8, 0.8))) {
			if item, ok := w.choose(likes, bought, offer); ok {
				w.add(user, item, at)
			}
		}
	}
	events, ids := w.named(users, items)
	return events, &dataset.Catalogue{Items: ids, Columns: columns}
}
