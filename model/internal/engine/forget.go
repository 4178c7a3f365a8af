package engine

// Forget drops users from the KV cache, by the keyed.Hash of their ids, and returns once that is done.
func (s *Slot) Forget(users []uint64) {
	s.admission.Lock()
	if s.closed || s.cacheMemory == nil {
		s.admission.Unlock()
		return
	}
	version := s.Current()
	version.calls.Add(1) // so that the dispatcher is there to do it
	s.admission.Unlock()
	defer version.calls.Done()
	done := make(chan struct{})
	s.queue.update(func() {
		s.queue.chores = append(s.queue.chores, func() {
			for _, user := range users {
				if element := s.cache.users[user|1]; element != nil {
					s.cache.forget(element)
				}
			}
			s.cache.count()
			close(done)
		})
	})
	<-done
}
