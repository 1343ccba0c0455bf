// Jest runs each test file in a realm of its own, which on Node 20 lacks the symbols behind `await using`.
for (const name of ['dispose', 'asyncDispose']) {
  if (!Symbol[name]) Object.defineProperty(Symbol, name, { value: Symbol.for(`nodejs.${name}`) })
}
