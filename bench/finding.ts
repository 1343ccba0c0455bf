/** One row of the benchmark table. Ours and the peer's figure always come from the same run. */
export interface Finding {
  work: string
  ours: string
  peer: string
  result: string
  goal: string
  met: boolean
}

export function median(values: number[]): number {
  return values.toSorted((first, second) => first - second)[Math.floor(values.length / 2)] ?? Number.NaN
}
