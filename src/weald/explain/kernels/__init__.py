"""The compiled parts of explanation. They have a folder of their own, since its sources key their cache."""
