/** A mistake in a template. `offset` is the byte at which it stands, once some caller knows it. */
export class TemplateFault extends Error {
  offset: number | undefined
  readonly hint: string | undefined

  constructor(message: string, offset?: number, hint?: string) {
    super(message)
    this.offset = offset
    this.hint = hint
  }
}
