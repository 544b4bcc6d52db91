"""Components shared by the methods: returns, policies, the critic and the optimizer."""
