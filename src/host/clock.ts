export function sleep(seconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, seconds * 1000));
}

/** For deadlines: unlike the wall clock, it never steps. */
export const monotonicSeconds = (): number => process.uptime();

/** Seconds since boot, without those in which the machine was suspended. The kubelet's timers run on this clock. */
export const awakeSeconds = (): number => Number(process.hrtime.bigint() / 10_000_000n) / 100;

const IDLE_CHECKS = 40;
/** A program that runs all the time gets this many times the limit, so that one that spins ends too. */
const BUSY_ALLOWANCE = 12;

/**
 * A time limit that stretches on a slow node. It counts checks and not seconds, so it does not run while this process
 * waits for the CPU, and it hardly runs while `isBusy` says that the other side does. Returns the function that cancels it.
 */
export function afterIdle(seconds: number, onTimeUp: () => void, isBusy = (): boolean => false): () => void {
  let checks = 0;
  const check = (): void => {
    checks += isBusy() ? 1 / BUSY_ALLOWANCE : 1;
    if (checks >= IDLE_CHECKS) onTimeUp();
  };
  const timer = setInterval(check, (seconds * 1000) / IDLE_CHECKS);
  return () => clearInterval(timer);
}

/** For a descriptor that the parent left non-blocking, and that is not ready. */
export function blockBriefly(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
}
