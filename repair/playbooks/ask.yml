---
- name: Query the hosts
  hosts: "{{ query('stackfix_hosts') }}"
  gather_facts: false
  vars:
    ansible_become_user: root
  tasks:
    # Ansible would compile any template here once for each host.
    - name: Run the query
      stackfix_ask:
