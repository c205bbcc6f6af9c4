"""The compiled parts of explanation. They have their own folder, since any edit in a kernel's folder recompiles it."""
