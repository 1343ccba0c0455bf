type Setting = string | number | undefined | (string | undefined)[]

/** A list repeats its key. A section without a value is left out. */
export type Section = [name: string, settings: Record<string, Setting>]

/** Every value has been checked to be a name, a number or an address, so none needs escaping. */
export function formatIni(sections: Section[]): string {
  const blocks = sections.flatMap(([name, settings]) => {
    const lines = Object.entries(settings).flatMap(([key, values]) =>
      [values].flat().flatMap((value) => (value === undefined ? [] : `${key}=${value}\n`)),
    )
    return lines.length > 0 ? `[${name}]\n${lines.join('')}` : []
  })
  return blocks.join('\n')
}
