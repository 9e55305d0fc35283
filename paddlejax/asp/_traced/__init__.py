"""Reading a traced program: which weights its matmuls take, and with what inputs."""
