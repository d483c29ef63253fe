// How the kernels of tasks tell other GPUs and the host how far they are, and wait for them.
// task.go holds the same structs for the host.
#pragma once

#include "program.cuh"

// What ties a launch to its round. A graph freezes a launch's arguments, so the round's number is in device memory.
struct Watch {
  uint64_t rounds;  // a counter for each block, or 0 if the launch neither signals nor waits
  uint64_t failed;  // a word on the device. Once it is set, no task of the stream moves or signals anything.
                    // The next word counts the rounds that the stream has begun, of all its tasks
  uint64_t abort;   // a pinned word, with which the host ends all waits
  uint64_t begun;   // if not 0, 8 pinned bytes that tell the host which round has begun, below that count
  uint64_t count;   // in the graphs of other libraries, a counter of their rounds on the device,
  uint64_t report;  // and the pinned word that tells the host of it
  uint64_t guard;   // the stream has waited for a value, and the host may have been what ended that
};

enum Signal : uint8_t {
  kRound,   // the round's number, after all that came before
  kOne,     // 1, likewise, for a stream's wait-value or the host
  kCredit,  // the round's number. It only says that the last round's kernels have ended, so it needs no fence
  kPosted,  // like kOne, but in the 16 bits of the word that belong to even rounds, or to odd ones
  kTaken,   // 0 in those
  kStamp,   // the round's number plus lag, for a later launch of the stream to send. Its reader waits for just that
};

// A word that one rank writes and one reads. A reader waits for the round that is lag before its own.
struct Flag {
  uint64_t address;
  uint32_t lag, signal;
};

static_assert(sizeof(Watch) == 56 && sizeof(Flag) == 16, "");

// All of these have system scope, as the other side may be another GPU or the host.

__device__ __forceinline__ uint32_t load_relaxed(uint64_t address) {
  uint32_t value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ uint32_t load_acquire(uint64_t address) {
  uint32_t value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ void store_relaxed(uint64_t address, uint32_t value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__device__ __forceinline__ void store_release(uint64_t address, uint32_t value) {
  asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__device__ __forceinline__ bool aborted(const Watch& watch) {
  if (!load_relaxed(watch.abort)) return false;
  store_relaxed(watch.failed, 1);
  return true;
}

// Polls until ready returns true, and reports whether it has. The abort word is across the bus, so it is seldom read.
template <typename Ready>
__device__ __forceinline__ bool spin(const Watch& watch, Ready ready) {
  for (uint32_t polls = 1; !ready(); polls++) {
    if (polls % 1024 == 0 && aborted(watch)) return false;
  }
  return true;
}

// What a thread reads at the start of a launch. Nothing uses it before the block's first barrier, so the loads overlap.
struct Entry {
  uint32_t before, place, stop;  // the last round, and the stream's count of those that have begun
  __device__ uint32_t round() const { return before + 1; }
};

__device__ __forceinline__ bool herald() { return threadIdx.x == kThreads - 1 && blockIdx.x == 0; }

__device__ __forceinline__ Entry enter(const Watch& watch) {
  Entry entry = {0, 0, 0};
  if (watch.rounds) entry = {global<uint32_t>(watch.rounds)[blockIdx.x], global<uint32_t>(watch.failed)[1], load_relaxed(watch.failed)};
  if (threadIdx.x == 0 && watch.guard) entry.stop |= aborted(watch);
  if (herald() && watch.count) store_relaxed(watch.report, ++*global<uint32_t>(watch.count));
  return entry;
}

// Tells the host that the round has begun. That comes before any wait, but after the first signals, whose fences would wait for it.
__device__ __forceinline__ void announce(const Watch& watch, const Entry& entry) {
  if (!herald() || !watch.begun || entry.stop) return;
  const uint32_t place = entry.place + 1;
  global<uint32_t>(watch.failed)[1] = place;
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(watch.begun), "l"(uint64_t(place) << 32 | entry.round()) : "memory");
}

// Counts the round. The block has passed a barrier since it entered.
__device__ __forceinline__ void advance(const Watch& watch, uint32_t round) {
  if (watch.rounds && threadIdx.x == 0) global<uint32_t>(watch.rounds)[blockIdx.x] = round;
}

// The block's last threads signal and its first ones wait, so that the two overlap.
__device__ __forceinline__ void signal(const Flag* flags, uint32_t count, uint32_t round) {
  for (uint32_t i = kThreads - 1 - threadIdx.x; i < count; i += kThreads) {
    const Flag flag = flags[i];
    const uint64_t turn = flag.address + round % 2 * 2;
    if (flag.signal == kCredit) store_relaxed(flag.address, round);
    else if (flag.signal == kStamp) store_relaxed(flag.address, round + flag.lag);
    else if (flag.signal == kPosted) asm volatile("st.release.sys.global.u16 [%0], 1;" ::"l"(turn) : "memory");
    else if (flag.signal == kTaken) asm volatile("st.relaxed.sys.global.u16 [%0], 0;" ::"l"(turn) : "memory");
    else store_release(flag.address, flag.signal == kOne ? 1 : round);
  }
}

// Reports to the whole block whether all flags have come. The barrier passes on what its threads have acquired.
__device__ __forceinline__ bool await(const Watch& watch, const Flag* flags, uint32_t count, uint32_t round) {
  bool came = true;
  __syncwarp();  // a thread that spins must not hold back one that has yet to signal
  for (uint32_t i = threadIdx.x; i < count && came; i += kThreads) {
    const Flag flag = flags[i];
    came = spin(watch, [&] {
      const uint32_t value = load_acquire(flag.address);
      return flag.signal == kStamp ? value == round + flag.lag : int32_t(value + flag.lag - round) >= 0;
    });
  }
  return __syncthreads_and(came);
}

// Small messages travel as words: each has 4 bytes of data below the round's number, and is stored and loaded
// whole. So a word is its own flag, and needs no fence and no reset. Odd and even rounds use different mailboxes.

__device__ __forceinline__ void put_words(uint64_t address, uint4 data, int width, uint32_t round) {
  const uint64_t tag = uint64_t(round) << 32;
  auto pair = [&](uint64_t at, uint32_t a, uint32_t b) {
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(tag | a), "l"(tag | b) : "memory");
  };
  if (width == 4) asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(tag | data.x) : "memory");
  if (width >= 8) pair(address, data.x, data.y);
  if (width == 16) pair(address + 16, data.z, data.w);
}

__device__ __forceinline__ bool get_words(const Watch& watch, uint64_t address, uint4& data, int width, uint32_t round) {
  return spin(watch, [&] {
    const uint64_t tag = uint64_t(round) << 32;
    uint64_t a = tag, b = tag, c = tag, d = tag;
    if (width == 4) asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(a) : "l"(address) : "memory");
    if (width >= 8) asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(a), "=l"(b) : "l"(address) : "memory");
    if (width == 16) asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(c), "=l"(d) : "l"(address + 16) : "memory");
    data = make_uint4(a, b, c, d);
    return ((a ^ tag) | (b ^ tag) | (c ^ tag) | (d ^ tag)) >> 32 == 0;
  });
}
