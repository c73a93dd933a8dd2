-- Names the Redis keys of the queue. keySuffixes in store.go has them in the same order.

return {
  meta = KEYS[1], records = KEYS[2],
  ready = KEYS[3], waiting = KEYS[4], leased = KEYS[5], parked = KEYS[6], timers = KEYS[7],
  turns = KEYS[8], versions = KEYS[9], checkpoints = KEYS[10], reports = KEYS[11], spec = KEYS[12],
  backlog = KEYS[13], groups = KEYS[14], group_timers = KEYS[15], group_states = KEYS[16], interrupts = KEYS[17],
  call_slot = KEYS[#KEYS],
}
