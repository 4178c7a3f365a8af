package shop

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

var hobbyNames = []string{"coffee", "baking", "hiking", "camping", "running", "cycling", "gardening", "preserving", "drawing", "photography", "guitar", "records"}

// Catalogue returns a table of the shop's products, under a header. What runs out is cheap, and one product in eight is sold out.
func Catalogue() [][]string {
	random := rand.New(rand.NewPCG(1, 1))
	rows := [][]string{{"product", "name", "hobby", "price", "in_stock"}}
	for hobby, hobbyName := range hobbyNames {
		for step := range productsPerHobby + 1 {
			p, usual := product{hobby, step}, 25.0
			if lasts[p.name()] > 0 {
				usual = 6
			}
			price := math.Floor(usual*math.Exp(0.5*random.NormFloat64())) + 0.99
			rows = append(rows, []string{p.bought("", time.Time{}).Item, p.name(), hobbyName, fmt.Sprintf("%.2f", price), strconv.FormatBool(random.IntN(8) > 0)})
		}
	}
	return rows
}
