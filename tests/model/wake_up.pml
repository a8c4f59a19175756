/* The wake-up protocol of src/core/kernel/wake_word.hpp and src/core/watchers/async.cpp, for spin.
 *
 * Each statement is one atomic operation of the code. All of those that publish are sequentially
 * consistent, so interleaving them is a faithful model. The claim: once nothing more can happen,
 * every send has been followed by a callback that saw it.
 *
 * OUTSIDE: another loop waits on this one's descriptor, so it always counts as asleep.
 * HANDED_OVER: another loop waits on the descriptor whenever ev_run has returned.
 * BROKEN_*: each is a plausible mistake, which spin must catch. */

#define ASLEEP 1
#define BITMAP 2
/* The word's upper bits name one watcher, plus 1. */
#define NAMED(bits) ((bits) >> 2)

/* Watcher 0 is looked at whenever the bitmap is. Watchers 1 and 2 share a leaf of it. */
#define WATCHERS 3

byte word;
bit sent[WATCHERS];
byte leaf;
bit block_summary, top_summary;
/* The eventfd is never read: each write makes one edge, and a poll consumes the edge. */
bit edge;
byte published[WATCHERS], seen[WATCHERS];

inline set_bit(bits, mask) {
  if
  :: !(bits & mask) -> bits = bits | mask
  :: else
  fi
}

proctype sender(byte sends) {
  byte watcher, before;
  do
  :: sends == 0 -> break
  :: else ->
    atomic { select(watcher : 0 .. WATCHERS - 1); published[watcher]++; sends-- }
    sent[watcher] = 1;
    if
    :: atomic { NAMED(word) == 0 -> before = word; word = word | ((watcher + 1) << 2) }
    :: NAMED(word) == watcher + 1
    :: else ->
#ifdef BROKEN_BITMAP_SET_TOP_DOWN
       set_bit(top_summary, 1); set_bit(block_summary, 1); set_bit(leaf, watcher);
#else
       set_bit(leaf, watcher); set_bit(block_summary, 1); set_bit(top_summary, 1);
#endif
       atomic { before = word; word = word | BITMAP }
    fi;
    if
    :: before == ASLEEP -> edge = 1
    :: else
    fi;
    atomic { before = 0; watcher = 0 }
  od
}

inline consider(watcher) {
  if
#ifdef BROKEN_SENT_CLEARED_LATE
  :: sent[watcher] -> seen[watcher] = published[watcher]; sent[watcher] = 0
#else
  :: atomic { sent[watcher] -> sent[watcher] = 0 }; seen[watcher] = published[watcher]
#endif
  :: else
  fi
}

inline take(bits) { atomic { taken = bits; bits = 0 } }

inline collect() {
  atomic { reasons = word & ~ASLEEP; word = word & ASLEEP }
  if
  :: NAMED(reasons) -> consider(NAMED(reasons) - 1)
  :: else
  fi;
  if
  :: reasons & BITMAP -> consider(0); take(top_summary)
  :: else
  fi;
  if
  :: taken -> take(block_summary)
  :: else
  fi;
  if
  :: taken -> take(leaf)
  :: else
  fi;
  if
  :: taken & 1 -> consider(1)
  :: else
  fi;
  if
  :: taken & 2 -> consider(2)
  :: else
  fi;
  atomic { reasons = 0; taken = 0 }
}

proctype loop() {
  byte reasons, taken;
  bit may_block;
  /* Waits that a timer or a descriptor ends. */
  byte other_events = 1;
  do
  :: may_block = !(word & ~ASLEEP);
#ifndef OUTSIDE
     if
#ifdef BROKEN_SLEEP_WITHOUT_LOOKING
     :: may_block -> word = word | ASLEEP
#else
     :: may_block -> atomic { may_block = !(word & ~ASLEEP); word = word | ASLEEP }
#endif
     :: else
     fi;
#endif
     if
     :: atomic { edge -> edge = 0 }
     :: atomic { !edge && !may_block }
     :: atomic { !edge && other_events -> other_events-- }
     fi;
#ifndef OUTSIDE
     word = word & ~ASLEEP;
#endif
     if
     :: word & ~ASLEEP -> collect()
     :: else
     fi;
#ifdef HANDED_OVER
     atomic { reasons = word; word = word | ASLEEP }
#ifndef BROKEN_HAND_OVER_WITHOUT_LOOKING
     if
     :: reasons && !(reasons & ASLEEP) -> edge = 1
     :: else
     fi;
#endif
     /* The outer loop sees the edge, and leaves it. */
     atomic { edge -> reasons = 0 }
#endif
  od
}

init {
  atomic {
#ifdef OUTSIDE
    word = ASLEEP;
#endif
    run loop(); run sender(2); run sender(1)
  }
  timeout -> assert(seen[0] == published[0] && seen[1] == published[1] && seen[2] == published[2])
}
