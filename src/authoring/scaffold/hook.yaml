description: Log the calls of a hook
triggers:
  # The daemon's config needs: credentials: {"@NAME@": {signingKeyFile: FILE}}
  - hook: {signature: @SIGNATURE@, credential: "@NAME@"}
# Anything that is not listed here is denied.
permissions: []
