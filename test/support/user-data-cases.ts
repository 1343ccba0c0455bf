// Bodies of cloud-configs, by what PyYAML makes of them.
export const DROPPED_BY_PYYAML = [
  'packages:\n  - vim\t# editor\n',
  'packages:\n  - vim\t\n',
  'hostname:\tn1\n',
  'password: !Example1\n',
  "runcmd:\n  - [chmod, '600', *.key]\n",
  'runcmd:\n  - [curl, http://h/x?y=1]\n',
  'hostname: {{ x }}\n',
  'a: &x 1\nb: &x 2\n',
  'expiredate: 2026-02-30\n',
  'final_message: =\n',
  'runcmd:\n  - : nothing\n',
  'runcmd:\n  - [echo, #1]\n',
  'a: [b,\nc]\npassword: !x\n',
  'final_message: a\u001b[0m\n',
]

export const READ_BY_PYYAML = [
  'packages: [vim] # a\tcomment\n',
  'write_files:\n  - path: /Makefile\n    content: |\n      all:\n      \ttrue\n',
  'final_message: "a\tb"\n',
  "password: '!Example1'\n",
  'runcmd:\n  - curl http://h/x?y=1\n  - [curl, http://h/x]\n  - chmod 600 *.key\n',
  'a: &x {b: 1}\nc: {<<: *x}\n',
  'write_files: [{path: /a, content: !!binary aGk=}]\n',
  'expiredate: 2028-02-29\n',
  'runcmd:\n  - [a,\nb,\n\nc\n]\n  - "one\ntwo\n\nthree"\nb: {\nc: 1\n}\n',
]
