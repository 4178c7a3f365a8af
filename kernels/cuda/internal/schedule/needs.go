package schedule

import "github.com/transducer/transducer/kernels"

// The lists of a schedule, as bits of a [kernels.Needs]. Below them is a bit for each kind of team.
const (
	anyTeams     kernels.Needs = 1<<kindsOfTeams - 1
	orderedTails kernels.Needs = 1 << (kindsOfTeams + iota - 1)
	Strips
	wholeList
	Wholes = wholeList | 1<<singles // which are derived from the tiles
)

// Teams is what a launch needs whose workers have so many members, and perhaps take their last jobs by falling work.
func Teams(members int, tails bool) (needs kernels.Needs) {
	for kind, most := range mostMembers {
		if most == members {
			needs |= 1 << kind
		}
	}
	if tails {
		needs |= orderedTails
	}
	return needs
}

func (p *planner) plans(lists kernels.Needs) bool { return p.needs&lists != 0 }
