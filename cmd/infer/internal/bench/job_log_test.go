package bench

import "testing"

func TestSampledUsersHaveManyTastes(t *testing.T) {
	const users, tastes = 2_000_000, 1000
	count, met := 0, map[int]bool{}
	for user := range users {
		if isSampled(user, users/sampledUsers) {
			count, met[user%tastes] = count+1, true
		}
	}
	if count < sampledUsers*9/10 || count > sampledUsers*11/10 || len(met) < tastes/2 {
		t.Errorf("%d users are sampled, of %d tastes", count, len(met))
	}
}
