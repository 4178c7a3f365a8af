package ranks

import "slices"

// Balance divides examples of so many tokens among ranks, so that each has about as many tokens.
// It returns each rank's examples as rising indexes. A rank may get none.
func Balance(tokens []int, size int) [][]int {
	longestFirst := make([]int, len(tokens))
	for i := range longestFirst {
		longestFirst[i] = i
	}
	slices.SortStableFunc(longestFirst, func(a, b int) int { return tokens[b] - tokens[a] })
	parts, loads := make([][]int, size), make([]int, size)
	for _, example := range longestFirst {
		lightest := slices.Index(loads, slices.Min(loads))
		parts[lightest] = append(parts[lightest], example)
		loads[lightest] += tokens[example]
	}
	for _, part := range parts {
		slices.Sort(part)
	}
	return parts
}
