# Self-checking programs whose memory changes in ways that replay must be told of.
foreach(name changed_files first_in_namespace indirect_writes inheriting_lock
    reserved_addresses resumed_poll robust_lock shared_instructions sharing_process)
  add_program(${name} ${name}.c)
endforeach()
add_program(state_ending ../state_ending.c)
