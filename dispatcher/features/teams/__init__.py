"""Teams: a lead whose only tool hands tasks to the members that `teams.yaml` lists."""
