export function sleep(seconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, seconds * 1000));
}

/** For deadlines: unlike the wall clock, it never steps. */
export const monotonicSeconds = (): number => process.uptime();

/** For a descriptor that the parent left non-blocking, and that is not ready. */
export function blockBriefly(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
}
