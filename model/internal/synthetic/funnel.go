package synthetic

import (
	"slices"

	"github.com/transducer/transducer/model/dataset"
)

// Funnel returns 60 days of a web shop, with the actions view, cart, remove_from_cart and purchase, and about 20 events a user.
// Visitors look at what is on show, and put in their cart what they need. They buy that then or on a later visit, or
// remove it. Nobody buys an item twice, and a purchase often makes them need the item that goes with it.
func Funnel(seed uint64, users int) []dataset.Event {
	const shelf = 10
	w, categories := newWorld(seed, 60), grown(users, 0.5, 0.5)+2
	items := categories * shelf
	onShow, needed, within := zipf(items, 0.9), zipf(categories, 0.5), zipf(shelf, 0.8)
	shown, goesWith := w.Perm(items), w.Perm(items)
	for user := range users {
		var cart, bought []int
		need := -1
		for _, at := range w.visits(12) {
			act := func(item int, action string) {
				at += second + w.logNormal(40*second, 1)
				w.act(user, item, at, action)
			}
			cart = slices.DeleteFunc(cart, func(item int) bool {
				switch p := w.Float64(); {
				case p < 0.5:
					act(item, "purchase")
					if bought = append(bought, item); w.chance(0.6) {
						need = goesWith[item]
					}
				case p < 0.65:
					act(item, "remove_from_cart")
				default:
					return false
				}
				return true
			})
			for range 1 + w.IntN(5) {
				if !w.chance(0.25) {
					act(shown[w.draw(onShow)], "view")
					continue
				}
				item := need
				if need = -1; item < 0 {
					item = shelf*w.draw(needed) + w.draw(within)
				}
				if slices.Contains(bought, item) || slices.Contains(cart, item) {
					continue
				}
				if act(item, "view"); w.chance(0.3) {
					need = item
				} else if act(item, "cart"); w.chance(0.3) {
					act(item, "purchase")
					bought, need = append(bought, item), goesWith[item]
				} else {
					cart = append(cart, item)
				}
			}
		}
	}
	return w.events(users, items)
}
